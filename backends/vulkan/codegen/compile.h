#pragma once

#include "kiln/codegen/target.h"

namespace kiln::vulkan {

/// Lowers, schedules and compiles. Needs no device, and the same model always gives the same bundle.
Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states = {});

}  // namespace kiln::vulkan
