#include "kiln/onnx/tensor_file.h"
#include "kiln/pipeline/convert.h"
#include "kiln/tool/commands.h"
#include "kiln/tool/console.h"
#include "kiln/tool/runner.h"

namespace kiln::tool {
namespace {

std::string nativeTarget() {
  const kiln_device_info device = describeDevice(0);
  std::string target = targetsOf(device).at(0);
  logInfo(concat("the native target is ", target, ", for ",
                 device.is_fallback != 0 ? "the built-in lavapipe, " : "", device.name));
  return target;
}

}  // namespace

int convertCommand(const ConvertArguments& arguments) {
  if (arguments.inputModel.empty())
    throw UsageError("give a model with --input_model, or a subcommand; see kiln --help");
  ConvertOptions options;
  options.inputModel = arguments.inputModel;
  options.outputDirectory = arguments.outputDirectory;
  options.outputModel = arguments.outputModel;
  options.exportBundle = arguments.exportBundle;
  options.exportPopef = arguments.exportPopef;
  options.plugins = arguments.plugins;
  options.compiler = parseCompilerOptions(arguments.compilerOptions);
  options.import.inputShapes = parseInputShapes(arguments.inputShapes);
  for (const std::string& word : arguments.bindings) {
    const auto [name, path] = parseAssignment(word, "--bind");
    options.import.boundInputs.insert_or_assign(name, readTensorFile(path).data);
  }
  const Strings passes{"remove_initializer_from_input"};
  for (const std::string& pass : arguments.passes) {
    if (pass != passes[0])
      throw UsageError("--passes: there is no pass ", quote(pass), ". ", suggestName(pass, passes));
    options.import.freezeDefaults = true;
  }
  options.target = arguments.target == "native" ? nativeTarget() : arguments.target;

  for (const std::string& path : convert(options, logInfo)) logInfo("wrote " + path);
  return 0;
}

}  // namespace kiln::tool
