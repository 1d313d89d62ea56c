// After a check has failed, finds the step that caused it and the first tensor that goes wrong.
#pragma once

#include "lib/verify/check.h"
#include "transforms/passes.h"

namespace kiln {

/// One thing that has been done to the graph.
struct TransformStep {
  std::string description;
  Strings passes{};  ///< If the step ran the passes, these are the ones that changed the graph.
  bool isPrecision = false;
  bool hasMainLoop = false;  ///< Whether the graph has its main loop after the step.
  std::string checkpoint{};  ///< The step runs at this checkpoint, or leads to it.
};

/// The graph as a step left it.
struct Snapshot {
  TransformStep step;
  std::unique_ptr<Ir> ir;
};

/// The first snapshot is of the imported model, and `bundle` is what `last` was compiled to.
void diagnose(const std::vector<Snapshot>& history, const Ir& last, const Bundle& bundle,
              const Checker& checker, const PassSwitches& passes, const MessageSink& print);

}  // namespace kiln
