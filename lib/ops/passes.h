// Algorithms that take several passes over their data. A dynamic number of passes is a loop in the plan,
// which the runtime unrolls as it records, so none of it waits for the device.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

/// Gives the next states, with the types and the shapes of the present ones.
using Pass = std::function<Stages(const Stages& states, const Expr& counter)>;

/// Runs `pass` with the counter at 0, 1, ... below `count`, and returns the last states.
Stages repeat(OpBuilder& op, const Stages& initial, const Expr& count, const Pass& pass);
/// The same, with a counter that starts at `first` and is multiplied by `factor`, while it is below `limit`.
Stages repeatGrowing(OpBuilder& op, const Stages& initial, int64_t first, int64_t factor, const Expr& limit,
                     const Pass& pass);
/// Element i is the fold of the elements up to and including i.
const Stage& foldPrefixes(OpBuilder& op, const Stage& x, size_t axis, Opcode combiner);

}  // namespace kiln::ops
