// Algorithms that take several passes over their data. A dynamic number of passes is a loop in the plan,
// which the runtime unrolls as it records, so none of it waits for the device.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

/// Gives the next states, with the types and the shapes of the present ones.
using Pass = std::function<Stages(const Stages& states, const Expr& counter)>;

/// Runs `pass` with the counter at 0, 1, ... below `count`, and returns the last states.
Stages repeat(OpBuilder& op, const Stages& initial, const Expr& count, const Pass& pass);
/// The same, with the counter at 1, 2, 4, ... below `limit`.
Stages repeatDoubling(OpBuilder& op, const Stages& initial, const Expr& limit, const Pass& pass);
/// Element i is the fold of the elements up to and including i.
const Stage& foldPrefixes(OpBuilder& op, const Stage& x, size_t axis, Opcode combiner);

/// The int32 positions along the last axis, in order.
const Stage& unsortedOrder(OpBuilder& op, const Shape& shape);
/// Sorts int32 positions along the last axis by the `keys` that they point to. It is stable, and NaN is
/// greatest.
const Stage& sortOrder(OpBuilder& op, const Stage& order, const Stage& keys, bool descending = false);
/// The int32 positions of the true flags. The run waits to learn how many there are.
const Stage& positionsWhere(OpBuilder& op, const Expr& length, const std::function<Value(const Expr&)>& flag);

}  // namespace kiln::ops
