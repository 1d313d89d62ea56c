// Short sequences of operators that decompositions and the importer both need.
#pragma once

#include "kiln/ir/builder.h"

namespace kiln {

/// Adds nothing if the tensor has that type already.
Tensor* castTo(GraphBuilder& builder, Tensor* tensor, ElementType type);
/// One dimension, as a scalar.
Tensor* dimensionOf(GraphBuilder& builder, Tensor* tensor, int64_t axis);
/// The dimensions from `first` up to `last`, as a list.
Tensor* dimensionsOf(GraphBuilder& builder, Tensor* tensor, int64_t first, int64_t last = INT64_MAX);
/// Moves one axis, and keeps the order of the others.
Tensor* moveAxis(GraphBuilder& builder, Tensor* tensor, int64_t from, int64_t to);

}  // namespace kiln
