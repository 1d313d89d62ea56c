// Has a matmul with 8-bit weights compute in int8. Each row of its input gets a scale of its own, which is
// found during the run, so no calibration is needed and a large token does not blur the others.
#include "kiln/ir/builder.h"
#include "lib/ops/properties.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

using enum ElementType;

bool canComputeInBytes(const Op& matmul) {
  if (matmul.type() != "MatMul" || matmul.keepsPrecision() || matmul.output()->type() != Float32)
    return false;
  const ops::WeightUses uses = ops::quantisedWeightUsesOf(matmul);
  if (uses.empty() || uses[0].input != 1 || matmul.input(1)->rank() != 2) return false;
  const Op& weights = *matmul.input(1)->producer();
  const Tensor& codes = *weights.input(0);
  const Tensor* zeros = weights.inputs().size() > 2 ? weights.input(2) : nullptr;
  const bool isByColumn =
      weights.input(1)->rank() == 1 && positiveAxis(weights.attributes().integer("axis", 1), 2) == 1;
  // A deeper sum could overflow int32.
  constexpr int64_t deepest = 1 << 16;
  return (codes.type() == Int8 || codes.type() == Uint8) && codes.data().size() > 0 &&
         codes.data().shape()[0] <= deepest && weights.input(1)->type() == Float32 &&
         (isByColumn || weights.input(1)->rank() == 0) && (!zeros || zeros->isWeight());
}

/// onnxruntime multiplies signed bytes only by signed ones.
Source asSigned(Tensor* bytes) {
  if (bytes->type() == Int8) return bytes;
  Integers values = bytes->data().integers();
  for (int64_t& value : values) value -= 128;
  return Array::ofIntegers(Int8, bytes->data().shape(), values);
}

Tensor* multiplyBytes(GraphBuilder& b, Tensor* x, const Op& weights) {
  constexpr double largestCode = 127;
  constexpr double smallestScale = 0x1p-126;
  Tensor* largest = b.add("ReduceMax", {b.add("Abs", {x}), Integers{-1}});
  Tensor* scale = b.add("Max", {b.add("Div", {largest, largestCode}), smallestScale});
  Tensor* codes = b.add("Cast", {b.add("Round", {b.add("Div", {x, scale})})}, toType(Int8));
  std::vector<Source> operands{codes, asSigned(weights.input(0))};
  if (weights.inputs().size() > 2 && weights.input(2)) {
    operands.insert(operands.end(), {Array::ofIntegers(Int8, {}, {0}), asSigned(weights.input(2))});
  } else if (weights.input(0)->type() == Uint8) {
    operands.insert(operands.end(), {Array::ofIntegers(Int8, {}, {0}), Array::ofIntegers(Int8, {}, {-128})});
  }
  Tensor* sums = b.add("Cast", {b.add("MatMulInteger", operands)}, toType(Float32));
  return b.add("Mul", {b.add("Mul", {sums, weights.input(1)}), scale});
}

}  // namespace

int64_t quantiseActivations(Graph& graph) {
  int64_t count = 0;
  for (Op* op : graph.ops()) {
    if (!canComputeInBytes(*op)) continue;
    Op* weights = op->input(1)->producer();
    GraphBuilder b(graph, op->name());
    graph.replaceOp(op, {multiplyBytes(b, op->input(0), *weights)});
    graph.eraseIfUnused(weights);
    ++count;
  }
  return count;
}

}  // namespace kiln
