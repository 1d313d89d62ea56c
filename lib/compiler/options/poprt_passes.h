#pragma once

#include "transforms/passes.h"

namespace kiln {

/// Takes out the names that are PopRT's or PopART's and not kiln's, nor a loaded plugin's. `ignored` gains
/// those that have no effect. Returns the flags that others stand for, as `name=value`. Throws UsageError for
/// a pass that would change results.
Strings takePopRtPasses(PassSwitches& switches, Strings& ignored);

}  // namespace kiln
