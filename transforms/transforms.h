// The built-in transforms. Each returns whether it changed the graph.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Turns into weights the results that inference already knows: static shapes, and what follows from them.
bool foldShapes(Graph& graph);

/// Turns into weights the results of operators on weights, unless they would grow or take long to compute.
bool foldConstants(Graph& graph);

/// Removes operators that pass their input on unchanged: Identity, Dropout, a Cast to the same type, and so
/// on.
bool removeIdentities(Graph& graph);

/// Moves a BatchNormalization into the weights and bias of the Conv before it. Shared weights are copied.
bool foldBatchNormIntoConv(Graph& graph);

/// Removes operators and weights that no output depends on. Inputs stay, since they are the interface.
bool prune(Graph& graph);

/// Makes these available by name at a checkpoint. Later calls do nothing.
void registerBuiltinTransforms();

}  // namespace kiln
