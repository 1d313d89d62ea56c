#pragma once

#include "lib/runtime/memory/scratch.h"

namespace kiln::runtime {

/// Puts the weights on the device, in buffers that it adds to `blocks`, and returns their places. Equal
/// weights share one place.
std::vector<Place> loadWeights(const Device& device, const std::vector<Weight>& weights, Blocks& blocks);

}  // namespace kiln::runtime
