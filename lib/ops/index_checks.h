// Kernels cannot report an index that is out of range. But many indices follow from sizes alone, such as the
// positions at which a decoder reads its mask, and the host can check those before a run.
#pragma once

#include "kiln/ir/op_definition.h"

namespace kiln::ops {

/// Requires the indices that follow from sizes to be inside `dimensions`, counted from either end. With
/// several dimensions, the last axis of `indices` has an index for each.
void requireIndicesInRange(OpBuilder& op, const Stage& indices, const Shape& dimensions);

}  // namespace kiln::ops
