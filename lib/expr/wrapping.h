// Arithmetic on sizes wraps around in ONNX, and an Expr does not. A value that may have wrapped is one opaque
// atom, so that nothing is proved from it that holds only for small sizes.
#pragma once

#include "kiln/expr/expr.h"

namespace kiln {

/// `value` as a signed integer of 32 or 64 bits. Nothing if the host could not be expected to compute that.
std::optional<Expr> wrapped(const Expr& value, int bits);

struct Unwrapped {
  Expr value;
  std::vector<Expr> mustFit;  ///< `value` is right as long as each of these fits in an int32
};

/// For a value that becomes a dimension. It removes the wrapping that no ordinary sizes cause, so that equal
/// dimensions are still seen to be equal. `count` is the number of elements in a tensor at hand, whose
/// factors cannot wrap either.
Unwrapped unwrapped(const Expr& value, const Expr& count = 1);

}  // namespace kiln
