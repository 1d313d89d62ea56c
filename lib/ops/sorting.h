// Stable sorts along the last axis, and the selection of the first few of a sort.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

/// An integer that orders as `x` does, with NaN the greatest and the two zeros equal.
Value sortKey(const Value& x, bool descending = false);
/// The int32 positions along the last axis, in order.
const Stage& unsortedOrder(OpBuilder& op, const Shape& shape);

struct Sorted {
  const Stage& keys;
  const Stage& payload;  ///< each element has moved with its key
};

/// The keys are integers of 32 or 64 bits.
Sorted sortByKeys(OpBuilder& op, const Stage& keys, const Stage& payload);
/// Sorts the int32 numbers below `length`, by whether one must come before another.
const Stage& sortPositions(OpBuilder& op, const Expr& length,
                           const std::function<Value(const Value&, const Value&)>& precedes);
/// The int32 positions of the `count` least keys of each row of `shape`, the least first.
const Stage& leastPositions(OpBuilder& op, const Shape& shape, const StageBody& key, const Expr& count);

/// Moves each element along the last axis to its int32 place, which no other element has.
const Stage& movedTo(OpBuilder& op, const Stage& x, const Stage& places);

}  // namespace kiln::ops
