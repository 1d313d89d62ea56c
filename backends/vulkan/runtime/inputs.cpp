#include "kiln/runtime/inputs.h"

#include <algorithm>

#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

size_t positionOf(const Plan& plan, const std::string& name) {
  std::vector<std::string> names;
  for (const Port& input : plan.inputs) {
    if (input.name == name) return names.size();
    names.push_back(input.name);
  }
  throw UsageError("the model has no input ", quote(name), ". ", suggestName(name, names));
}

bool hasSize(const Port& input, const std::string& size) {
  return std::ranges::count(input.shape, Expr::size(size)) > 0;
}

}  // namespace

std::vector<kiln_tensor> arrangeInputs(const Module& module, const Plan& plan,
                                       std::span<const kiln_tensor> given) {
  std::vector<kiln_tensor> inputs(plan.inputs.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const size_t position = given[i].name ? positionOf(plan, given[i].name) : i;
    if (position >= inputs.size())
      throw UsageError(given.size(), " inputs were given, but the model has ", inputs.size());
    if (inputs[position].name)
      throw UsageError("the input ", quote(inputs[position].name), " was given twice");
    inputs[position] = given[i];
    inputs[position].name = plan.inputs[position].name.c_str();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = plan.inputs[i];
    if (inputs[i].name) continue;
    if (!port.defaultWeight)
      throw UsageError("the input ", quote(port.name), " (", port.type, port.shape, ") was not given");
    const std::string& data = module.defaultData(*port.defaultWeight);
    inputs[i] = {port.name.c_str(),
                 static_cast<int32_t>(port.type),
                 port.defaultShape.size(),
                 port.defaultShape.data(),
                 data.data(),
                 data.size()};
  }
  return inputs;
}

SizeValues readSizes(const Plan& plan, const std::vector<kiln_tensor>& inputs) {
  SizeValues sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = plan.inputs[i];
    const kiln_tensor& input = inputs[i];
    if ((input.rank > 0 && !input.shape) || (input.bytes > 0 && !input.data)) {
      throw UsageError("the input ", quote(port.name), " has a null shape or data");
    }
    const std::vector<int64_t> shape(input.shape, input.shape + input.rank);
    const ElementType type = elementTypeOfCode(input.type);
    const auto mismatch = [&](const std::string& detail) {
      return InputError("the input ", quote(port.name), " is ", type, shape, ", but the model takes ",
                        port.type, port.shape, detail);
    };
    if (type != port.type || shape.size() != port.shape.size()) throw mismatch("");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* size = port.shape[axis].asAtom();
      if (shape[axis] < 0 || shape[axis] > Expr::largestSize || (!size && port.shape[axis] != shape[axis]))
        throw mismatch("");
      if (size && sizes.emplace(size->name, shape[axis]).first->second != shape[axis]) {
        const Port& first =
            *std::ranges::find_if(plan.inputs, [&](const Port& other) { return hasSize(other, size->name); });
        throw mismatch(concat(", and ", quote(first.name), " has made ", size->name, ' ', sizes[size->name]));
      }
    }
    const size_t bytes = countElements(shape) * byteSize(type);
    if (input.bytes != bytes)
      throw InputError("the input ", quote(port.name), " has ", input.bytes,
                       " bytes, but its shape calls for ", bytes);
  }
  return sizes;
}

void checkRequirement(const Plan& plan, const Expr& nonNegative, const std::string& message,
                      const SizeValues& sizes) {
  if (evaluate(nonNegative, sizes) >= 0) return;
  std::vector<std::string> culprits;
  for (const auto& [size, value] : sizes) {
    if (!nonNegative.mentions(Expr::size(size))) continue;
    std::vector<std::string> names;
    for (const Port& input : plan.inputs) {
      if (hasSize(input, size)) names.push_back(quote(input.name));
    }
    culprits.push_back(concat(size, " = ", value, " (from ",
                              size.starts_with(lateMark) ? "the data"
                              : names.empty()            ? "the state"
                                                         : join(names),
                              ')'));
  }
  throw InputError("the model cannot take ", join(culprits, " with "), ": ", message);
}

void checkRequirements(const Plan& plan, const SizeValues& sizes) {
  for (const auto& [nonNegative, message] : plan.requirements)
    checkRequirement(plan, nonNegative, message, sizes);
}

}  // namespace kiln::runtime
