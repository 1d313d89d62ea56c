#pragma once

#include "kiln/ir/ir.h"
#include "lib/bundle/bundle.h"
#include "lib/lower/state.h"

namespace kiln {

/// Lowers, schedules and compiles. Needs no device, and the same model always gives the same bundle.
Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states = {});

}  // namespace kiln
