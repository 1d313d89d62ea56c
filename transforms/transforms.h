// The built-in transforms. Those that return a bool say whether they changed the graph.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

struct PrecisionOptions;

/// Turns into weights the results that inference already knows: static shapes, and what follows from them.
bool foldShapes(Graph& graph);
/// Turns into weights the results of operators on weights, unless they would grow or take long to compute.
bool foldConstants(Graph& graph);
/// Keeps one of each set of operators that compute the same.
bool mergeDuplicateOps(Graph& graph);
bool mergeDuplicateWeights(Graph& graph);
/// These remove what no output depends on. Inputs stay, since they are the interface.
bool pruneOps(Graph& graph);
bool pruneWeights(Graph& graph);

/// Stores a weight that repeats along an axis as one period and a Tile.
bool foldPeriodicWeights(Graph& graph);

/// These keep the types of the graph's inputs and outputs. The caller must verify the graph afterwards.
void convertToFloat32(Graph& graph);
void convertToFloat16(Graph& graph);  ///< The graph must be in float32.
void quantiseWeights(Graph& graph, const PrecisionOptions& options);

/// The tensors that decide shapes, such as a Resize's scales. They must stay known.
std::unordered_set<const Tensor*> findSettings(const Graph& graph);
/// The source's real initializers, without those.
Strings realWeights(const Ir& ir);
/// Makes each of those an input that has it as the default.
void openWeights(Ir& ir);

/// Makes the main graph a loop of `steps` iterations over the old one. Every output, and every input that has
/// no default, gains a leading axis.
bool addMainLoop(Ir& ir, int64_t steps);

/// Moves repeated runs of operators into shared graphs, and leaves Call operators. A run must be worth
/// `threshold`: a product or a convolution counts 1000, and any other operator 0.1.
bool outlineSubgraphs(Graph& graph, double threshold);

/// Registers the built-in patterns, and makes the transforms available by name. Later calls do nothing.
void registerBuiltinTransforms();

}  // namespace kiln
