#pragma once

#include "lib/config/option_values.h"
#include "transforms/passes.h"

namespace kiln {

/// Removes the passes that belong to PopRT or PopART, and not to kiln or a loaded plugin. Adds those with no
/// effect to `ignored`, and sets the options that others stand for in `values`. Throws UsageError for a pass
/// that contradicts an option, or that kiln lacks and that would change results.
void takePopRtPasses(PassSwitches& switches, OptionValues& values, Strings& ignored);

}  // namespace kiln
