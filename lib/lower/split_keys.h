// Known as flash decoding. One query has only a workgroup for each head, which leaves most of a GPU idle
// while those walk a long cache.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/plan/target.h"

namespace kiln {

/// Two kernels that take the place of an attention kernel, in those runs in which `isUsed` is 1 and not 0.
struct SplitKeys {
  Expr isUsed;
  Stage* pieces;   ///< attention over each piece of the keys, with its statistics
  Stage* joining;  ///< it shares the storage of the original
};

/// Nothing if the kernel is not attention, or can never have few queries and many keys.
std::optional<SplitKeys> splitKeys(const LoweredKernel& kernel, const Target& target, Program& program);

}  // namespace kiln
