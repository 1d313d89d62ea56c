// Flags that are packed 32 to a word, the first in the lowest bit.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

inline constexpr int64_t wordBits = 32;

/// The uint32 that has only this bit set, or none if `flag` is false.
Value bitIf(const Value& flag, const Expr& bit);
Value hasBit(const Value& word, const Expr& bit);
/// These two count set bits, as an int32.
Value countBits(const Value& word);
Value countBitsBelow(const Value& word, const Expr& bit);

using Flag = std::function<Value(const Expr&)>;

const Stage& packFlags(OpBuilder& op, const Expr& length, const Flag& flag);

/// Finds true flags by how many come before them. Its values are int32.
class CountedFlags {
 public:
  CountedFlags(OpBuilder& op, const Expr& length, const Flag& flag);

  Value countInFirstWords(const Expr& words) const;
  Value positionOf(const Value& rank) const;

 private:
  OpBuilder& op_;
  const Stage& words_;
  const Stage& upTo_;  ///< the true flags up to the end of each word
};

/// The int32 positions of the true flags. The run waits to learn how many there are.
const Stage& positionsWhere(OpBuilder& op, const Expr& length, const Flag& flag);

}  // namespace kiln::ops
