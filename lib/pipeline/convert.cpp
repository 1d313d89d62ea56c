#include "kiln/pipeline/convert.h"

#include <algorithm>
#include <filesystem>

#include "kiln/codegen/compile.h"
#include "kiln/codegen/spirv.h"
#include "kiln/onnx/export.h"
#include "kiln/ops/ops.h"
#include "kiln/pipeline/diagnosis.h"
#include "kiln/pipeline/error_budget.h"
#include "kiln/pipeline/plugins.h"
#include "kiln/pipeline/stages.h"
#include "kiln/pipeline/tuning_file.h"
#include "kiln/transforms/transforms.h"

namespace kiln {

namespace {

namespace fs = std::filesystem;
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

void checkCombinations(const ConvertOptions& options) {
  const CheckOptions& check = options.check;
  if (!options.states.empty() && !options.exportBundle && !options.exportPopef)
    throw UsageError("--state changes only the bundle; add --export_bundle");
  if (check.budget && !isLossy(options.compiler.precision.format))
    throw UsageError("--error_budget needs --precision fp16, or one of the formats for weights");
  if (!options.tuning.isOn && !options.tuning.file.empty() && !options.exportBundle && !options.exportPopef &&
      !check.isOn)
    throw UsageError("--tuning_file changes only the bundle; add --export_bundle");
  if (!check.isOn && ((!check.inputDirectories.empty() && !options.tuning.isOn) ||
                      !check.expectDirectories.empty() || check.tolerance))
    throw UsageError("--input_dir, --expect_dir and --tolerance are for --check or --error_budget; add one");
  if (!check.expectDirectories.empty() && check.expectDirectories.size() != check.inputDirectories.size())
    throw UsageError("--expect_dir needs as many folders as --input_dir, in the same order");
}

/// What earlier runs measured.
std::map<std::string, std::string> readSchedules(const ConvertOptions& options, const std::string& device) {
  const std::string& path = options.tuning.file;
  std::error_code ignored;
  if (path.empty() || (options.tuning.isOn && !fs::exists(path, ignored))) return {};
  Tuning tuning = readTuningFile(path, options.target);
  if (options.tuning.isOn && tuning.device != device) {
    throw UsageError("--tune: ", quote(path), " was measured on ", quote(tuning.device), ", not ",
                     quote(device), "; remove it, or name another with --tuning_file");
  }
  return std::move(tuning.schedules);
}

StageHooks hooksFor(Ir& ir, const ConvertOptions& options, const Checker* checker,
                    std::vector<Snapshot>& history, const ConvertServices& services) {
  StageHooks hooks{.report = services.report};
  if (!options.dumpDirectory.empty())
    hooks.atCheckpoint = [&](Checkpoint checkpoint) { dump(ir, options, checkpoint); };
  if (checker) hooks.afterStep = [&](const Progress& step) { history.push_back({step, ir.clone()}); };
  if (options.check.budget) {
    hooks.chooseWideLayers = [&, checker] {
      Strings wide = chooseWideLayers(ir, options.compiler, *options.check.budget, *checker, services.report);
      services.print(concat("kept wide: ", wide.size(), " of ", narrowableLayers(ir).size(), " layers",
                            wide.empty() ? "" : "; --fp16_skip_op_names " + join(wide, ",")));
      return wide;
    };
  }
  return hooks;
}

}  // namespace

void loadPlugins(const Strings& paths) {
  registerBuiltinOps();
  registerBuiltinTransforms();
  for (const std::string& path : paths) loadPlugin(path);
}

std::optional<Strings> convert(const ConvertOptions& options, const ConvertServices& services) {
  vulkan::chooseShaderCache(options.compiler.cacheFolder());
  // Every name is checked before the model is read, so that a slip is reported at once.
  vulkan::Target target = vulkan::targetNamed(options.target);
  loadPlugins(options.plugins);
  checkNames(options.compiler);
  checkCombinations(options);
  auto schedules = readSchedules(options, services.device);

  const std::unique_ptr<Ir> ir = importModel(options.inputModel, options.import);
  const Counts imported = countOperators(*ir);
  std::optional<Checker> checker;
  target.usesWinograd = false;
  if (options.check.isOn) checker.emplace(options, target, *ir, services.execute, services.report);
  // Only now, so that the model which a check expects sums directly, and in float32.
  target.usesWinograd = options.compiler.usesWinograd;
  target.hasHalfPartials = options.compiler.hasHalfPartials;
  std::vector<Snapshot> history;
  runStages(*ir, options.compiler, hooksFor(*ir, options, checker ? &*checker : nullptr, history, services));
  reportCounts(imported, countOperators(*ir), services.report);

  OutputFiles files;
  const fs::path folder = options.outputDirectory;
  const std::string defaultName = fs::path(options.inputModel).filename().string() + ".optimized.onnx";
  exportModel(*exportable(*ir, options.compiler.passes),
              folder / (options.outputModel.empty() ? defaultName : options.outputModel), files);
  if (options.compiler.serialiseIr) {
    const std::string& path = options.compiler.serialisedIrPath;
    files.add(path.empty() ? (folder / "ir.json").string() : path, ir->serialise() + '\n');
  }
  target.tuning = std::move(schedules);
  if (options.tuning.isOn) {
    tune(*ir, options, target, services.load, services.report);
    files.add(options.tuning.file, toString(Tuning{target.name, services.device, target.tuning}));
  }
  if (options.exportBundle || options.exportPopef || checker) {
    Bundle bundle = vulkan::compileBundle(*ir, target, options.states);
    if (!options.compiler.keepGlsl) bundle.dropSources();
    services.report(concat(std::ranges::count(bundle.plans[0].steps, Step::Kind::Dispatch, &Step::kind),
                           " dispatches of ", bundle.kernels.size(), " kernels for the target ",
                           target.name));
    if (checker && !checker->check(bundle, services.print)) {
      diagnose(history, *checker, options.compiler.passes, services.print);
      services.report(concat("the relative error is over the tolerance of ", checker->tolerance(),
                             ", so nothing was written"));
      return std::nullopt;
    }
    const auto write = [&](const ByteSink& sink) { writeBundle(bundle, sink); };
    if (options.exportBundle) files.add(folder / "executable.kiln", write);
    if (options.exportPopef) files.add(folder / "executable.popef", write);
  }
  return files.commit();
}

}  // namespace kiln
