#include <filesystem>

#include "kiln/onnx/tensor_file.h"
#include "kiln/pipeline/convert.h"
#include "kiln/tool/commands.h"
#include "kiln/tool/console.h"
#include "kiln/tool/runner.h"

namespace kiln::tool {
namespace {

void printLists(const ConvertArguments& arguments) {
  loadPlugins(arguments.plugins);
  if (arguments.listTransforms) printLine(join(registeredTransforms(), "\n"));
  if (arguments.listOperators) printLine(join(importableOperators(), "\n"));
  if (!arguments.listPasses) return;
  std::vector<Strings> rows;
  for (const auto& [name, state] : describePasses())
    rows.push_back({name, Strings{"on", "off", "always"}[static_cast<size_t>(state)]});
  printTable(rows);
}

/// Without the spaces and the empty words that a list may be typed with.
Strings tidied(const Words& words) {
  Strings result;
  for (const std::string& word : words) {
    if (!trim(word).empty()) result.emplace_back(trim(word));
  }
  return result;
}

CompilerOptions compilerOptionsOf(const ConvertArguments& arguments) {
  CompilerOptions options = parseCompilerOptions(arguments.compilerOptions);
  if (!arguments.batchesPerStep.empty())
    options.batchesPerStep = parseBatchesPerStep(arguments.batchesPerStep);
  options.loss = arguments.loss;
  options.variables = arguments.variables;
  for (const std::string& name : tidied(arguments.passes)) options.passes[name] = true;
  for (const std::string& name : tidied(arguments.skippedPasses)) options.passes[name] = false;
  options.passes.erase("");
  options.precision.format = parsePrecision(arguments.precision);
  options.precision.skippedTypes = tidied(arguments.skippedTypes);
  options.precision.skippedNames = tidied(arguments.skippedNames);
  return options;
}

}  // namespace

int convertCommand(const ConvertArguments& arguments) {
  if (arguments.listPasses || arguments.listTransforms || arguments.listOperators) {
    printLists(arguments);
    return 0;
  }
  if (arguments.inputModel.empty())
    throw UsageError("give a model with --input_model, or a subcommand; see kiln --help");
  ConvertOptions options;
  options.inputModel = arguments.inputModel;
  options.outputDirectory = arguments.outputDirectory;
  options.outputModel = arguments.outputModel;
  options.exportBundle = arguments.exportBundle;
  options.exportPopef = arguments.exportPopef;
  options.plugins = arguments.plugins;
  options.dumpDirectory = arguments.dumpDirectory;
  options.compiler = compilerOptionsOf(arguments);
  options.import.inputShapes = parseInputShapes(arguments.inputShapes);
  for (const std::string& word : arguments.bindings) {
    const auto [name, path] = parseAssignment(word, "--bind");
    options.import.boundInputs.insert_or_assign(name, readTensorFile(path).data);
  }
  for (const std::string& word : arguments.states) {
    const auto [input, output] = parseAssignment(word, "--state");
    options.states.push_back({input, output});
  }
  options.import.freezeDefaults = options.compiler.passes["remove_initializer_from_input"];
  options.target = resolveTarget(arguments.target, arguments.device);
  options.check = {arguments.check || arguments.errorBudget, arguments.inputDirectories,
                   arguments.expectDirectories, arguments.tolerance, arguments.errorBudget};
  options.tuning = {arguments.tunes, arguments.tuningFile, arguments.tuningSeconds};
  if (arguments.tunes && arguments.tuningFile.empty())
    options.tuning.file = std::filesystem::path(options.outputDirectory) / "tuning.json";
  if (options.check.isOn || arguments.tunes) announceDevice(arguments.device);

  const auto execute = [&](const Bundle& bundle, const std::vector<NamedArrays>& samples) {
    return runSamples(bundle, arguments.device, samples);
  };
  const auto load = [&](const Bundle& bundle, const NamedArrays& inputs) {
    return loadModel(bundle, arguments.device, inputs);
  };
  const std::optional<Strings> paths =
      convert(options, {logInfo, printLine<std::string>, execute, load,
                        arguments.tunes ? describeDevice(arguments.device).name : ""});
  for (const std::string& path : paths.value_or(Strings())) logInfo("wrote " + path);
  return paths ? 0 : 1;
}

}  // namespace kiln::tool
