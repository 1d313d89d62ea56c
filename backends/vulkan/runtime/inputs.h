// Matching a caller's tensors to a model's inputs.
#pragma once

#include <span>

#include "kiln/runtime.h"
#include "kiln/runtime/module.h"

namespace kiln::runtime {

/// One tensor for each of the plan's inputs, in its order, with defaults filled in.
std::vector<kiln_tensor> arrangeInputs(const Module& module, const Plan& plan,
                                       std::span<const kiln_tensor> given);

/// Checks types and shapes, and returns the value of each size. Throws InputError naming the input.
SizeValues readSizes(const Plan& plan, const std::vector<kiln_tensor>& inputs);

/// Throws InputError, naming the inputs whose sizes are to blame.
void checkRequirements(const Plan& plan, const SizeValues& sizes);
void checkRequirement(const Plan& plan, const Expr& nonNegative, const std::string& message,
                      const SizeValues& sizes);

}  // namespace kiln::runtime
