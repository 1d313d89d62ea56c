// From the graph IR to kernels.
#pragma once

#include "kiln/ir/ir.h"
#include "kiln/kernel/program.h"

namespace kiln {

/// Every target has 128 bytes of push constants for sizes. Fusion leaves some for the sizes that a schedule
/// derives.
inline constexpr int64_t mostKernelSizes = 20;

/// What one kernel may bind.
struct BindingLimits {
  int64_t mostBuffers = 0;
  int64_t largestRange = 0;     ///< in bytes; a larger tensor takes several bindings
  bool poolsConstants = false;  ///< small constants can share one

  int64_t bindingsFor(const Stage& stage) const;
};

/// What lowering knows of the device.
struct LoweringOptions {
  BindingLimits bindings;
  /// How many multiply-adds take as long as moving one element to or from memory.
  double movementCost = 0;
  /// A contraction with fewer results than this leaves part of the device idle.
  int64_t resultsToFill = 0;
  bool usesWinograd = true;
};

struct LoweredPort {
  const Tensor* tensor;
  const Stage* stage;  ///< dense and row-major
};

/// An output that becomes an input of the next run, by their names.
struct StatePair {
  std::string input;
  std::string output;
};

/// The axis that grows, if one does, is first in both shapes.
struct LoweredState {
  std::string name;
  const Stage* stage;
  Shape nextShape;
};

struct LoweredModel {
  Program program;
  std::vector<LoweredPort> inputs;
  std::vector<LoweredPort> outputs;
  std::vector<LoweredState> states;
  /// By the segment before which they are checked.
  std::multimap<size_t, Requirement> requirements;
  /// The stages that are stored, by segment and with producers first. Each loads only stages that are stored.
  std::vector<Stage*> kernels;
};

/// Throws UsageError if a state names an input or an output that the graph lacks.
void checkStateNames(const Graph& graph, const std::vector<StatePair>& states);

/// The graph must hold no operator that has only a decomposition. Throws UsageError for a state that does not
/// fit.
LoweredModel lower(const Ir& ir, const LoweringOptions& options, const std::vector<StatePair>& states);

}  // namespace kiln
