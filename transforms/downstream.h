// Whether what follows a tensor would turn a small change of it into a large one. A pattern that changes a
// result at all asks here first.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln::patterns {

/// Whether the tensor is rounded, truncated or compared, directly or after more elementwise arithmetic.
bool feedsRounding(const Tensor* tensor);
/// Whether -0 in place of 0 would show, as it does in the sign of 1 / x.
bool showsSignOfZero(const Tensor* tensor);

}  // namespace kiln::patterns
