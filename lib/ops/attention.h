#pragma once

#include "kiln/ir/graph.h"

namespace kiln::ops {

/// Whether a mask of Attention is known to leave every query at least one key. Only then does the operator,
/// which gives zeros for a query with no key, agree with a spelled-out softmax, which gives NaN.
bool leavesEveryQueryAKey(const Tensor& mask);

}  // namespace kiln::ops
