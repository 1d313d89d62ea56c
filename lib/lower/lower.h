// From the graph IR to kernels.
#pragma once

#include "kiln/ir/ir.h"
#include "kiln/kernel/program.h"
#include "lib/lower/few_rows.h"
#include "lib/lower/lowered_kernel.h"
#include "lib/lower/serial_chains.h"
#include "lib/lower/serial_loops.h"
#include "lib/lower/state.h"
#include "lib/plan/target.h"
#include "lib/plan/weight.h"

namespace kiln {

/// Every target has 128 bytes of push constants for sizes. Fusion leaves some for the sizes that a schedule
/// derives.
inline constexpr int64_t mostKernelSizes = 20;

/// How many bindings the stage takes.
int64_t bindingsFor(const Stage& stage, const BindingLimits& limits);

struct LoweredPort {
  const Tensor* tensor;
  const Stage* stage;  ///< dense and row-major
};

/// The axis that grows, if one does, is first in both shapes.
struct LoweredState {
  std::string name;
  const Stage* stage;
  Shape nextShape;
  size_t axis;          ///< which of the tensor's axes that is
  bool isKept = false;  ///< see `State` in lib/plan
};

struct LoweredModel {
  std::unique_ptr<Ir> ir;  ///< the graph that the ports point into
  Program program;
  std::vector<LoweredPort> inputs;
  std::vector<LoweredPort> outputs;
  std::vector<LoweredState> states;
  /// By the segment before which they are checked.
  std::multimap<size_t, Requirement> requirements;
  /// The stages that are stored, by segment and with producers first. Each loads only stages that are stored.
  std::vector<Stage*> stored;
  /// The same, once the passes are done with them.
  std::vector<LoweredKernel> kernels;
  std::map<const Stage*, FewRowsForm> fewRowsForms;
  std::vector<SerialLoop> serialLoops;
  std::map<const Stage*, SerialChain> serialChains;
  /// The sizes that change from one step of a decoder to the next, such as the length of its cache.
  std::vector<Expr> growingSizes;
  /// The constants that are known to be matrices, and what each can be made from.
  std::map<const Stage*, WeightPart> matrices;
};

/// Throws UsageError for a state that does not fit.
LoweredModel lower(const Ir& ir, const Target& target, const std::vector<StatePair>& states);

}  // namespace kiln
