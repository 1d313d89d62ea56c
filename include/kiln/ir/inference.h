// Infers the types, shapes and known values of one op's outputs from those of its inputs.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

struct Inference {
  std::vector<Facts> outputs;
  Traits traits;
};

/// Thrown when an op's definition needs an operand's value at compile time and it is not known.
struct UnknownOperand : InputError {
  explicit UnknownOperand(Tensor* operand);
  Tensor* tensor;
};

/// The error message for such an operand inside a subgraph. `outside` maps each subgraph input to the outer
/// tensor that it receives, or to null if a loop sets it.
std::string howToMakeKnown(Tensor* tensor, const TensorMap& outside);

/// Thrown when an op's definition needs the elements of a short, data-dependent list of numbers.
/// `Graph::addOp` responds by having the runtime read them.
struct UnknownElements : InputError {
  UnknownElements(size_t index, const std::string& message) : InputError(message), input(index) {}
  size_t input;
};

/// Throws InputError if the operator is invalid or unsupported.
Inference infer(const Op& op, size_t outputCount);

/// The outputs, if every input has a value and computing them visits at most `mostWork` elements.
std::optional<std::vector<Array>> evaluateOp(const Op& op, double mostWork);

}  // namespace kiln
