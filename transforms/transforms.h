// The built-in transforms. Those that return a bool say whether they changed the graph.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

struct PrecisionOptions;

/// Replaces results that shape inference already knows, such as static shapes, with weights.
bool foldShapes(Graph& graph);
/// Evaluates operators whose inputs are all constant, unless the result is much larger or slow to compute.
bool foldConstants(Graph& graph);
/// These keep one of each set of identical operators or weights.
bool mergeDuplicateOps(Graph& graph);
bool mergeDuplicateWeights(Graph& graph);
/// These remove what no output depends on. Inputs stay, since they are the interface.
bool pruneOps(Graph& graph);
bool pruneWeights(Graph& graph);

/// Stores a weight that repeats along an axis as one period and a Tile.
bool foldPeriodicWeights(Graph& graph);

/// These keep the types of the graph's inputs and outputs. The caller must verify the graph afterwards.
void convertToFloat32(Graph& graph);
/// Returns how many matmuls now compute in int8.
int64_t quantiseActivations(Graph& graph);
/// The graph must be in float32.
void convertToFloat16(Graph& graph, bool includesQuantisedLayers);
void quantiseWeights(Graph& graph, const PrecisionOptions& options);

/// Returns text that is equal for two operators exactly when they compute the same function of their inputs.
std::string signatureOf(const Op& op);
/// Finds the tensors whose values decide shapes, such as the scales of a Resize, and what they come from.
std::unordered_set<const Tensor*> findSettings(const Graph& graph);
/// Lists the model's float initializers, except for those that decide shapes.
Strings floatWeights(const Ir& ir);
/// Turns each of the `floatWeights` into an input whose default value is the weight.
void openWeights(Ir& ir);

/// Makes the main graph a loop of `steps` iterations over the old one. Every output, and every input that has
/// no default, gains a leading axis.
bool addMainLoop(Ir& ir, int64_t steps);

/// Moves repeated runs of operators into shared subgraphs, which Call operators invoke. A run must be worth
/// at least `threshold`, where a matmul or a convolution counts 1000 and any other operator 0.1.
bool outlineSubgraphs(Graph& graph, double threshold);

/// Registers the built-in patterns, and makes the transforms available by name. Later calls do nothing.
void registerBuiltinTransforms();

}  // namespace kiln
