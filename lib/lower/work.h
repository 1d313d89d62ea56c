// How much a kernel has to do, whatever its schedule. Profiles divide these by the time that it takes.
#pragma once

#include "lib/lower/lowered_kernel.h"

namespace kiln {

/// Two for each multiply-add of a contraction, and one for each other result or term of a reduction.
Expr countOperations(const LoweredKernel& kernel);
/// The bytes that it writes, and those that it reads, each counted once.
Expr countTraffic(const Stage& kernel);

}  // namespace kiln
