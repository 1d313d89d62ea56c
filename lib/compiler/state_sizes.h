// A name on a dimension is only a hint, so two states that share one may still grow differently.
#pragma once

#include "lib/lower/state.h"
#include "lib/onnx/import.h"

namespace kiln {

/// Imports the model so that its states share a size only where they provably keep the same length.
ImportedModel importWithStates(const ModelSource& source, ImportOptions options,
                               const std::vector<StatePair>& states);

}  // namespace kiln
