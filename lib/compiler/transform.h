// The transform phase: the order of the passes, the built-in transforms and the checkpoints.
#pragma once

#include "lib/compiler/options/options.h"
#include "lib/verify/diagnosis.h"

namespace kiln {

struct TransformHooks {
  /// Called after each step that may have changed the graph.
  std::function<void(const TransformStep&)> afterStep;
  /// Called after the transforms of a checkpoint.
  std::function<void(Checkpoint)> atCheckpoint;
  /// Called before the precision changes. It returns more layers to keep in full precision.
  std::function<Strings()> chooseFullPrecisionLayers;
  MessageSink inform;
};

/// Takes a freshly imported model through every checkpoint. The graph is verified after each transform, and
/// one that throws or breaks it is named in an InternalError.
void transformModel(Ir& ir, const CompileOptions& options, const TransformHooks& hooks);

/// Throws UsageError if the options name a transform, an argument or a pass that does not exist.
void checkNames(const CompileOptions& options);

/// Returns a copy in which the operators that the export's opset lacks are decomposed.
std::unique_ptr<Ir> exportable(const Ir& ir, const PassSwitches& passes);

}  // namespace kiln
