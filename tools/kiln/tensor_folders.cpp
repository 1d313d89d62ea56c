#include "kiln/tool/tensor_folders.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "kiln/onnx/tensor_file.h"
#include "kiln/pipeline/options.h"

namespace kiln::tool {
namespace {

namespace fs = std::filesystem;

std::optional<size_t> positionInName(const fs::path& file, const std::string& role) {
  const std::string stem = file.stem();
  if ((file.extension() != ".pb" && file.extension() != ".npy") || !stem.starts_with(role + '_'))
    return std::nullopt;
  const std::string_view digits = std::string_view(stem).substr(role.size() + 1);
  size_t position = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), position);
  return error == std::errc() && end == digits.end() ? std::optional(position) : std::nullopt;
}

}  // namespace

TensorSet readTensorFolder(const std::string& folder, const std::string& role, const Words& names) {
  std::error_code error;
  const std::set<fs::path> files{fs::directory_iterator(folder, error), fs::directory_iterator()};
  if (error) throw InputError("cannot read the folder ", quote(folder), ": ", error.message());
  TensorSet result;
  for (const fs::path& file : files) {
    const auto position = positionInName(file, role);
    if (!position) continue;
    const std::string path = file;
    auto [name, data] = readTensorFile(path);
    if (name.empty() && *position >= names.size())
      throw InputError(quote(path), " is one too many: the model has ", names.size(), ' ', role, 's');
    if (name.empty()) name = names[*position];
    if (std::ranges::count(names, name) == 0) {
      throw UsageError(quote(path), " holds ", quote(name), ", but the model has no such ", role, ". ",
                       suggestName(name, names));
    }
    // A model may list one output twice.
    if (!result.arrays.emplace(name, data).second && std::ranges::count(names, name) == 1) {
      throw InputError(quote(path), " is the second file for ", quote(name), "; remove one");
    }
    result.isNpy = file.extension() == ".npy";
  }
  return result;
}

TensorSet readInputs(const ExecutionArguments& arguments, const Words& names) {
  TensorSet inputs = arguments.inputDirectory.empty()
                         ? TensorSet()
                         : readTensorFolder(arguments.inputDirectory, "input", names);
  for (const std::string& word : arguments.inputs) {
    const auto [name, path] = parseAssignment(word, "--input");
    if (std::ranges::count(names, name) == 0)
      throw UsageError("--input: the model has no input ", quote(name), ". ", suggestName(name, names));
    inputs.arrays.insert_or_assign(name, readTensorFile(path).data);
    inputs.isNpy = !path.ends_with(".pb");
  }
  return inputs;
}

}  // namespace kiln::tool
