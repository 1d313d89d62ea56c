// What can be learnt about one operator's outputs from the facts of its inputs.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

struct Inference {
  std::vector<Facts> outputs;
  Traits traits;
};

/// A definition needs the value of an operand when compiling.
struct UnknownOperand : InputError {
  explicit UnknownOperand(Tensor* operand);
  Tensor* tensor;
};

/// The message for such an operand inside a subgraph. `outside` has what each input of a subgraph stands for,
/// or null for one that a loop sets.
std::string howToMakeKnown(Tensor* tensor, const TensorMap& outside);

/// A definition wants the elements of a short list of numbers that come from data. `Graph::addOp` then has
/// the runtime read them.
struct UnknownElements : InputError {
  UnknownElements(size_t index, const std::string& message) : InputError(message), input(index) {}
  size_t input;
};

/// Throws InputError if the operator is invalid or unsupported.
Inference infer(const Op& op, size_t outputCount);

/// The outputs, if every input has a value and computing them visits at most `mostWork` elements.
std::optional<std::vector<Array>> evaluateOp(const Op& op, double mostWork);

}  // namespace kiln
