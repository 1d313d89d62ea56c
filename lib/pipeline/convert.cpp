#include "kiln/pipeline/convert.h"

#include <algorithm>
#include <filesystem>

#include "kiln/codegen/compile.h"
#include "kiln/onnx/export.h"
#include "kiln/ops/ops.h"
#include "kiln/pipeline/plugins.h"
#include "kiln/pipeline/stages.h"
#include "kiln/transforms/transforms.h"

namespace kiln {

namespace {

namespace fs = std::filesystem;
using Report = std::function<void(const std::string&)>;
using Counts = std::map<std::string, int64_t>;

Counts countOperators(const Ir& ir) {
  Counts counts;
  for (const Graph* graph : ir.getAllGraphs()) {
    for (const Op* op : graph->ops()) ++counts[op->type()];
  }
  return counts;
}

void reportCounts(Counts before, Counts after, const Report& report) {
  for (const auto& [type, count] : after) before.emplace(type, 0);
  std::array<int64_t, 2> totals{};
  std::string changes;
  for (const auto& [type, count] : before) {
    totals = {totals[0] + count, totals[1] + after[type]};
    const std::string label = concat(type, ' ', count);
    if (count != after[type])
      changes += concat("\n  ", type, std::string(std::max<size_t>(label.size(), 28) - label.size() + 1, ' '),
                        count, " -> ", after[type]);
  }
  report(concat(totals[0], " operators imported, ", totals[1], " after the transforms", changes));
}

/// Written at once, since they are most wanted when a later step fails.
void dump(const Ir& ir, const ConvertOptions& options, Checkpoint checkpoint) {
  const auto index = static_cast<size_t>(checkpoint);
  const std::string stem = fs::path(options.dumpDirectory) / concat(index, '_', checkpointNames.at(index));
  OutputFiles files;
  files.add(stem + ".json", ir.serialise() + '\n');
  exportModel(*exportable(ir, options.compiler.passes), stem + ".onnx", files);
  files.commit();
}

}  // namespace

void loadPlugins(const Strings& paths) {
  registerBuiltinOps();
  registerBuiltinTransforms();
  for (const std::string& path : paths) loadPlugin(path);
}

Strings convert(const ConvertOptions& options, const Report& report) {
  // Every name is checked before the model is read, so that a slip is reported at once.
  const vulkan::Target& target = vulkan::targetNamed(options.target);
  loadPlugins(options.plugins);
  checkNames(options.compiler);
  if (!options.states.empty() && !options.exportBundle && !options.exportPopef)
    throw UsageError("--state changes only the bundle; add --export_bundle");

  const std::unique_ptr<Ir> ir = importModel(options.inputModel, options.import);
  const Counts imported = countOperators(*ir);
  runStages(*ir, options.compiler, [&](Checkpoint checkpoint) {
    if (!options.dumpDirectory.empty()) dump(*ir, options, checkpoint);
  });
  reportCounts(imported, countOperators(*ir), report);

  OutputFiles files;
  const fs::path folder = options.outputDirectory;
  const std::string defaultName = fs::path(options.inputModel).filename().string() + ".optimized.onnx";
  exportModel(*exportable(*ir, options.compiler.passes),
              folder / (options.outputModel.empty() ? defaultName : options.outputModel), files);
  if (options.compiler.serialiseIr) {
    const std::string& path = options.compiler.serialisedIrPath;
    files.add(path.empty() ? (folder / "ir.json").string() : path, ir->serialise() + '\n');
  }
  if (options.exportBundle || options.exportPopef) {
    Bundle bundle = vulkan::compileBundle(*ir, target, options.states);
    if (!options.compiler.keepGlsl) {
      for (KernelCode& kernel : bundle.kernels) kernel.source.clear();
    }
    report(concat(std::ranges::count(bundle.plans[0].steps, Step::Kind::Dispatch, &Step::kind),
                  " dispatches of ", bundle.kernels.size(), " kernels for the target ", target.name));
    const auto write = [&](const ByteSink& sink) { writeBundle(bundle, sink); };
    if (options.exportBundle) files.add(folder / "executable.kiln", write);
    if (options.exportPopef) files.add(folder / "executable.popef", write);
  }
  return files.commit();
}

}  // namespace kiln
