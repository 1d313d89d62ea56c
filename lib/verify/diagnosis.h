// After a check has failed: which step is to blame, and where its results first go wrong.
#pragma once

#include "lib/verify/check.h"

namespace kiln {

/// The graph as a step left it.
struct Snapshot {
  Progress step;
  std::unique_ptr<Ir> ir;
};

/// The first snapshot is of the imported model, and `bundle` is what `last` was compiled to.
void diagnose(const std::vector<Snapshot>& history, const Ir& last, const Bundle& bundle,
              const Checker& checker, const PassSwitches& passes, const Report& print);

}  // namespace kiln
