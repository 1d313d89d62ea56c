// What can be learnt about one operator's outputs from the facts of its inputs.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

struct Inference {
  std::vector<Facts> outputs;
  std::vector<Requirement> requirements;
  bool forwardsInput = false;
};

/// Throws InputError if the operator is invalid or unsupported.
Inference infer(const Op& op, size_t outputCount);

/// The outputs, if every input has a value and computing them visits at most `mostWork` elements.
std::optional<std::vector<Array>> evaluateOp(const Op& op, double mostWork);

}  // namespace kiln
