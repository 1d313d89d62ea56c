#include "kiln/pipeline/convert.h"

#include <filesystem>

#include "kiln/codegen/compile.h"
#include "kiln/onnx/export.h"
#include "kiln/ops/ops.h"
#include "kiln/pipeline/plugins.h"
#include "kiln/pipeline/stages.h"
#include "kiln/transforms/transforms.h"

namespace kiln {

Strings convert(const ConvertOptions& options, const std::function<void(const std::string&)>& report) {
  namespace fs = std::filesystem;
  // Every name is checked before the model is read, so that a slip is reported at once.
  const vulkan::Target& target = vulkan::targetNamed(options.target);
  registerBuiltinOps();
  registerBuiltinTransforms();
  for (const std::string& plugin : options.plugins) loadPlugin(plugin);
  checkTransformNames(options.compiler);

  const std::unique_ptr<Ir> ir = importModel(options.inputModel, options.import);
  const size_t imported = ir->getMainGraph().ops().size();
  runStages(*ir, options.compiler);
  report(concat(imported, " operators imported, ", ir->getMainGraph().ops().size(), " after the transforms"));

  OutputFiles files;
  const fs::path folder = options.outputDirectory;
  const std::string defaultName = fs::path(options.inputModel).filename().string() + ".optimized.onnx";
  exportModel(*ir, folder / (options.outputModel.empty() ? defaultName : options.outputModel), files);
  if (options.compiler.serialiseIr) {
    const std::string& path = options.compiler.serialisedIrPath;
    files.add(path.empty() ? (folder / "ir.json").string() : path, ir->serialise() + '\n');
  }
  if (options.exportBundle || options.exportPopef) {
    Bundle bundle = vulkan::compileBundle(*ir, target);
    if (!options.compiler.keepGlsl) {
      for (KernelCode& kernel : bundle.kernels) kernel.source.clear();
    }
    report(concat(bundle.plans[0].steps.size(), " dispatches of ", bundle.kernels.size(),
                  " kernels for the target ", target.name));
    const auto write = [&](const ByteSink& sink) { writeBundle(bundle, sink); };
    if (options.exportBundle) files.add(folder / "executable.kiln", write);
    if (options.exportPopef) files.add(folder / "executable.popef", write);
  }
  return files.commit();
}

}  // namespace kiln
