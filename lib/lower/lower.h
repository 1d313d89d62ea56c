// From the graph IR to kernels.
#pragma once

#include "kiln/ir/ir.h"
#include "kiln/kernel/program.h"

namespace kiln {

/// What one kernel may bind.
struct BindingLimits {
  int64_t mostBuffers = 0;
  int64_t largestRange = 0;  ///< in bytes; a larger tensor takes several bindings
};

struct LoweredPort {
  const Tensor* tensor;
  const Stage* stage;  ///< dense and row-major
};

struct LoweredModel {
  Program program;
  std::vector<LoweredPort> inputs;
  std::vector<LoweredPort> outputs;
  std::vector<Requirement> requirements;
  /// The stages that are stored, producers first. Each loads only inputs, constants and other kernels.
  std::vector<Stage*> kernels;
};

LoweredModel lower(const Ir& ir, const BindingLimits& limits);

}  // namespace kiln
