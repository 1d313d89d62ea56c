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

CompilerOptions compilerOptionsOf(const ConvertArguments& arguments) {
  CompilerOptions options = parseCompilerOptions(arguments.compilerOptions);
  if (!arguments.batchesPerStep.empty())
    options.batchesPerStep = parseBatchesPerStep(arguments.batchesPerStep);
  options.loss = arguments.loss;
  options.variables = arguments.variables;
  for (const std::string& name : arguments.passes) options.passes[std::string(trim(name))] = true;
  for (const std::string& name : arguments.skippedPasses) options.passes[std::string(trim(name))] = false;
  options.passes.erase("");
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
  options.target = resolveTarget(arguments.target);

  for (const std::string& path : convert(options, logInfo)) logInfo("wrote " + path);
  return 0;
}

}  // namespace kiln::tool
