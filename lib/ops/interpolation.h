// Reading a tensor between its elements, at coordinates that come from data.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

struct Tap {
  Value index;  ///< int32
  Value weight;
};

using Taps = std::vector<Tap>;

/// A float that is a whole number, as an int32 that leaves room for arithmetic.
Value toIndex(const Value& whole);
Taps linearTaps(const Value& coordinate);
/// Folds weight times element over every combination of one tap from each of the axes that follow `leading`.
/// An element outside the tensor is 0.
Value interpolate(OpBuilder& op, const Stage& x, const Indices& leading, const std::vector<Taps>& axes,
                  Opcode combiner = Opcode::Add);

}  // namespace kiln::ops
