#pragma once

#include "lib/lower/state.h"
#include "lib/onnx/import.h"

namespace kiln {

/// Replaces each pair that has a `*`, or that is "auto" with no output, by the pairs of the model's inputs
/// and outputs that it matches. Throws UsageError if there are none.
std::vector<StatePair> expandStates(const ModelSource& source, const std::vector<StatePair>& states);

}  // namespace kiln
