#pragma once

#include "lib/plan/weight.h"

namespace kiln {

/// Has all the parts that hold one matrix, in whatever layout, store the same bytes.
void shareMatrices(const std::vector<Weight*>& weights);

}  // namespace kiln
