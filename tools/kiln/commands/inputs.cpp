// The inputs of `run` and `bench`.
#include <algorithm>
#include <filesystem>

#include "lib/config/assignments.h"
#include "lib/module/constants.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

bool isFile(const std::string& text) {
  std::error_code tooLong;  // A list of numbers may be longer than any name.
  return std::filesystem::exists(text, tooLong);
}

Array readValue(const std::string& text, const Parameter& parameter) {
  if (parameter.passing != Passing::Value || isFile(text)) return readInputFile(text, parameter, logInfo);
  const auto bytes = text.empty() ? std::nullopt : module::parseConstant(parseSetting(text), parameter);
  if (!bytes)
    throw UsageError("--input: ", quote(parameter.name), " is ", parameter.type, parameter.shape, ", and ",
                     quote(text), " is neither such numbers nor a file");
  return {parameter.type, evaluate(parameter.shape), Buffer(*bytes)};
}

}  // namespace

TensorSet readInputs(const ExecutionArguments& arguments, const Signature& signature) {
  const Parameters& parameters = signature.parameters;
  TensorSet inputs = arguments.inputDirectory.empty()
                         ? TensorSet()
                         : readSample(arguments.inputDirectory, parameters, logInfo);
  for (const std::string& word : arguments.inputs) {
    inputs.isNpy = !word.ends_with(".pb");
    if (isFile(word)) {
      for (const auto& [name, array] : readSample(word, parameters, logInfo).arrays)
        inputs.arrays.insert_or_assign(name, array);
      continue;
    }
    if (word.find('=') == std::string::npos)
      throw UsageError("--input: expected NAME=FILE or a file, and there is no file ", quote(word));
    const auto [name, text] = parseAssignment(word, "--input");
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end())
      throw UsageError("--input: the ", signature.kind, " has no input ", quote(name), ". ",
                       suggestName(name, namesOf(parameters)));
    inputs.arrays.insert_or_assign(name, readValue(text, *parameter));
  }
  return inputs;
}

}  // namespace kiln::tool
