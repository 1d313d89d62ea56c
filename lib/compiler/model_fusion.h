#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// Copies a model into another, with `prefix` before the names of its inputs, outputs and sizes. Throws
/// UsageError if it is outlined.
void addSideBySide(const Ir& part, const std::string& prefix, Ir& whole);

}  // namespace kiln
