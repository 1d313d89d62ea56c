// onnxruntime's operators on matrices that ONNX lacks, or once lacked.
#include "kiln/ir/loop_builder.h"
#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

/// One step of Gauss-Jordan elimination with partial pivoting, on the column of the loop's iteration.
Tensor* eliminateColumn(LoopBuilder& b, Tensor* matrix, Tensor* rows) {
  Tensor* step = b.add("Unsqueeze", {b.iteration(), Integers{0}});
  const auto columnOf = [&](Tensor* x) { return b.add("Gather", {x, step}, {{"axis", -1}}); };
  Tensor* isCurrent = b.add("Equal", {rows, step});
  Tensor* sizes = b.add("Where", {b.add("Less", {rows, step}), -1.0, b.add("Abs", {columnOf(matrix)})});
  Tensor* chosen = b.add("ArgMax", {sizes}, {{"axis", -2}});
  Tensor* order =
      b.add("Where", {isCurrent, chosen, b.add("Where", {b.add("Equal", {rows, chosen}), step, rows})});
  Tensor* swapped =
      b.add("GatherElements", {matrix, b.add("Expand", {order, b.add("Shape", {matrix})})}, {{"axis", -2}});
  Tensor* pivotRow = b.add("Gather", {swapped, step}, {{"axis", -2}});
  pivotRow = b.add("Div", {pivotRow, columnOf(pivotRow)});
  return b.add("Where",
               {isCurrent, pivotRow, b.add("Sub", {swapped, b.add("Mul", {columnOf(swapped), pivotRow})})});
}

/// Turns [X, I] into [I, the inverse of X].
Tensors inverse(NodeExpansion& b) {
  Tensor* x = b.cast(b.input(0), arithmeticType(b.input(0)->type()));
  if (x->rank() < 2)
    throw InputError("its input has the shape ", x->shape(), ", but must have rank at least 2");
  Tensor* order = b.sizeOf(x, -2);
  Tensor* rows = b.withAxes(b.upTo(order), {1});
  Tensor* identity = b.cast(b.add("Equal", {rows, b.upTo(order)}), x->type());
  Tensor* augmented = b.add("Concat", {x, b.add("Expand", {identity, b.add("Shape", {x})})}, {{"axis", -1}});

  LoopBuilder loop(b.graph(), b.name(), order, nullptr);
  Tensor* matrix = loop.carry(augmented);
  Tensor* solved = loop.finish(nullptr, {eliminateColumn(loop, matrix, loop.capture(rows))})->output();
  return {b.cast(b.add("Slice", {solved, b.withAxes(order, {0}), Integers{INT64_MAX}, Integers{-1}}),
                 b.input(0)->type())};
}

Tensors pairwiseDistances(NodeExpansion& b) {
  Tensor* differences = b.add("Sub", {b.withAxes(b.input(0, 2), {1}), b.input(1, 2)});
  const bool isSquared = b.attributes.choice("metric", {"sqeuclidean", "euclidean"}) == "sqeuclidean";
  return {b.add(isSquared ? "ReduceSumSquare" : "ReduceL2", {differences, Integers{2}}, {{"keepdims", 0}})};
}

}  // namespace

OperatorTable linearAlgebraOperators() {
  return {
      {"CDist", {pairwiseDistances, 2, {"metric"}}},
      {"Inverse", {inverse, 1}},
      {"Trilu", {asAtOpset("Trilu", 14), 2, {"upper"}}},
  };
}

}  // namespace kiln
