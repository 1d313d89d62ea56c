#include "lib/verify/samples.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "kiln/support/error.h"
#include "lib/onnx/tensor_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::optional<size_t> positionInName(const fs::path& file, const std::string& role) {
  const std::string stem = file.stem();
  if ((file.extension() != ".pb" && file.extension() != ".npy") || !stem.starts_with(role + '_'))
    return std::nullopt;
  const std::optional<int64_t> position = parseInteger(stem.substr(role.size() + 1));
  return position >= 0 ? std::optional<size_t>(*position) : std::nullopt;
}

}  // namespace

std::vector<std::string> namesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

TensorSet readTensorFolder(const std::string& folder, const std::string& role,
                           const std::vector<std::string>& names) {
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

NamedArrays readExpectedOutputs(const std::string& folder, const std::vector<std::string>& names) {
  NamedArrays outputs = readTensorFolder(folder, "output", names).arrays;
  if (outputs.empty())
    throw InputError(quote(folder), " holds no output_N.pb or output_N.npy to compare with");
  return outputs;
}

void addSeededInputs(const Plan& plan, const SizeValues& sizes, NamedArrays& inputs,
                     const std::map<std::string, int64_t>& limits) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed)
  for (const Port& port : plan.inputs) {
    if (inputs.contains(port.name) || port.defaultWeight) continue;
    const std::vector<int64_t> shape = evaluate(port.shape, sizes);
    const int64_t limit = limits.contains(port.name) ? limits.at(port.name) : 2;
    std::vector<double> values(countElements(shape));
    for (double& value : values)
      value = isReal(port.type) ? static_cast<double>(random()) / 0x1p31 - 1
                                : static_cast<double>(random() % limit);
    inputs.emplace(port.name, Array::ofReals(port.type, shape, values));
  }
}

}  // namespace kiln
