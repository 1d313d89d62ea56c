// Runs a graph on the host, one operator at a time and in the graph's own order and types. This layer cannot
// see the transforms, fusion, code generation or the driver, so it shares none of their faults.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln::host {

using NamedArrays = std::map<std::string, Array>;

/// The settings of one run, and what it has cost so far.
struct Run {
  /// The run throws `TooMuchWork` rather than pass this. The unit is one operation of a matmul.
  double mostWork = 0;
  /// With 1 or -1, every result that a device may round differently is moved by a small random amount, and
  /// the sign mirrors the amounts. How far the outputs then move shows how well they are conditioned.
  int jitter = 0;

  double work = 0;
  uint64_t jitterCount = 0;

  void spend(double amount);
};

struct TooMuchWork : ResourceError {
  TooMuchWork() : ResourceError("the host would take too long") {}
};

/// Returns the outputs, and the tensors of the main graph that are `exposed`. Throws Error if the inputs do
/// not fit, or if the model has an operator that only a device can run.
NamedArrays runModel(const Ir& ir, const NamedArrays& inputs, const Strings& exposed, Run& run);
/// Returns the outputs of an operator that has no body, and whose inputs are all constants.
std::vector<Array> runOnConstants(const Op& op, Run& run);

}  // namespace kiln::host
