#include "lib/ops/graph_helpers.h"

namespace kiln {

Tensor* castTo(GraphBuilder& builder, Tensor* tensor, ElementType type) {
  return tensor->type() == type ? tensor : builder.add("Cast", {tensor}, toType(type));
}

Tensor* dimensionOf(GraphBuilder& builder, Tensor* tensor, int64_t axis) {
  return builder.add("Gather", {builder.add("Shape", {tensor}), wholeNumber(axis)});
}

Tensor* dimensionsOf(GraphBuilder& builder, Tensor* tensor, int64_t first, int64_t last) {
  return builder.add("Slice", {builder.add("Shape", {tensor}), Integers{first}, Integers{last}});
}

Tensor* moveAxis(GraphBuilder& builder, Tensor* tensor, int64_t from, int64_t to) {
  if (from == to) return tensor;
  Integers order = allAxes(tensor->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return builder.add("Transpose", {tensor}, {{"perm", order}});
}

}  // namespace kiln
