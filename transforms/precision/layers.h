// What the transforms of precision share. A layer is an operator that multiplies by a weight, or looks one
// up.
#pragma once

#include "transforms/precision/precision.h"

namespace kiln {

struct WeightUse {
  size_t input;
  size_t channelAxis;  ///< each position along it gives results of its own
  size_t depthAxis;    ///< it is summed over, or in a table read whole
};

/// The real weights of a layer, and for any other operator none.
std::vector<WeightUse> weightUsesOf(const Op& op);

// These work on one graph, whose inputs and outputs keep their types. The caller verifies it.
void convertToFloat32(Graph& graph);
/// The graph must be in float32.
void convertToFloat16(Graph& graph);
void quantiseWeights(Graph& graph, const PrecisionOptions& options);

}  // namespace kiln
