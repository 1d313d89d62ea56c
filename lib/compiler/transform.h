#pragma once

#include <functional>

#include "lib/compiler/options/options.h"

namespace kiln {

/// One thing that has been done to the graph.
struct Progress {
  std::string description;
  Strings passes{};  ///< those that applied, if it was the passes
  bool isPrecision = false;
  bool hasMainLoop = false;  ///< by now
};

/// Any may be left out.
struct StageHooks {
  /// Called before the checkpoint's transforms, and after them.
  std::function<void(Checkpoint)> afterStage{};
  std::function<void(Checkpoint)> atCheckpoint{};
  /// Called after each step that may have changed what the graph computes.
  std::function<void(const Progress&)> afterStep{};
  /// Called before the precision changes, for more layers to skip.
  std::function<Strings()> chooseWideLayers{};
  Report report{};
};

/// Takes a freshly imported model through every stage and checkpoint. The graph is verified after each
/// transform, and one that throws or breaks it is named in an InternalError.
void runStages(Ir& ir, const CompilerOptions& options, const StageHooks& hooks = {});

/// Throws UsageError if the options name a transform, an argument or a pass that there is not.
void checkNames(const CompilerOptions& options);

/// A copy in which operators that the export's opset lacks are written out in others.
std::unique_ptr<Ir> exportable(const Ir& ir, const PassSwitches& passes);

}  // namespace kiln
