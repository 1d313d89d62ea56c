// Integer arithmetic on sizes wraps around on overflow in ONNX, but not in an Expr. A value that may have
// wrapped becomes one opaque atom, so that the simplifier assumes nothing that holds only for small sizes.
#pragma once

#include "kiln/expr/expr.h"

namespace kiln {

/// Wraps `value` to a signed integer of 32 or 64 bits. Returns nullopt if it is too large for the host to
/// compute, as a hash or a high power of a size is.
std::optional<Expr> wrapped(const Expr& value, int bits);

struct Unwrapped {
  Expr value;
  std::vector<Expr> mustFit;  ///< `value` is right as long as each of these fits in an int32
};

/// Prepares a value for use as a dimension by removing wrapping that ordinary sizes never trigger, so that
/// equal dimensions still compare equal. `count` is the element count of an existing tensor; its factors are
/// known not to wrap either.
Unwrapped unwrapped(const Expr& value, const Expr& count = 1);

}  // namespace kiln
