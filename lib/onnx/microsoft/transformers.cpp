// The norms, activations and matmuls that onnxruntime's optimiser fuses in transformers.
#include <algorithm>

#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

Tensor* inverseRootMeanSquare(NodeExpansion& b, Tensor* x, const Integers& axes, double epsilon) {
  Tensor* meanSquare = b.add("ReduceMean", {b.add("Mul", {x, x}), axes});
  return b.add("Reciprocal", {b.add("Sqrt", {b.add("Add", {meanSquare, epsilon})})});
}

/// The statistics of a norm are float32, whatever its input is.
Tensor* asFloat(NodeExpansion& b, Tensor* x) { return b.add("Cast", {x}, toType(ElementType::Float32)); }

Tensors simplifiedNorm(NodeExpansion& b) {
  Tensor* x = b.input(0);
  Tensor* normed = b.add("RMSNormalization", {x, b.input(1)}, b.attributes);
  if (b.outputCount() == 1) return {normed};
  const Integers axes = axesFrom(b.attributes.integer("axis", -1), x->rank());
  return {normed, inverseRootMeanSquare(b, asFloat(b, x), axes, b.attributes.real("epsilon", 1e-5F))};
}

Tensors skipNorm(NodeExpansion& b, bool isSimplified) {
  Tensor* sum = b.plus(b.plus(b.input(0), b.input(1)), b.optional(isSimplified ? 3 : 4));
  const float epsilon = b.attributes.real("epsilon", 1e-12F);
  const Attributes attributes{{"epsilon", epsilon}};
  Tensor* normed = isSimplified ? b.add("RMSNormalization", {sum, b.input(2)}, attributes)
                                : b.add("LayerNormalization", {sum, b.input(2), b.optional(3)}, attributes);
  Tensor* centred = asFloat(b, sum);
  Tensor* mean = b.add("ReduceMean", {centred, Integers{-1}});
  if (isSimplified) {
    mean = b.add("ConstantOfShape", {b.add("Shape", {mean})});
  } else {
    centred = b.add("Sub", {centred, mean});
  }
  return {normed, mean, inverseRootMeanSquare(b, centred, {-1}, epsilon), sum};
}

Tensors embedLayerNorm(NodeExpansion& b) {
  Tensor* ids = b.input(0, 2);
  Tensor* sum = b.plus(b.add("Gather", {b.input(2), ids}),
                       b.add("Gather", {b.input(3), b.optional(8) ? b.input(8) : b.upTo(b.sizeOf(ids, 1))}));
  if (b.optional(1)) sum = b.plus(sum, b.add("Gather", {b.input(4), b.input(1)}));
  Tensor* mask = b.optional(7) ? b.cast(b.add("Equal", {b.input(7), 1.0}), ElementType::Int32)
                               : b.add("Mul", {ids, 0.0});
  return {b.add("LayerNormalization", {sum, b.input(5), b.input(6)},
                {{"epsilon", b.attributes.real("epsilon", 1e-12F)}}),
          b.add("ReduceSum", {mask, Integers{1}}, {{"keepdims", 0}}), sum};
}

/// The five tables have their scales from input 8 on, and their zero points from input 13 on.
Tensors quantisedEmbedLayerNorm(NodeExpansion& b) {
  OpSpec spec{"", {b.input(0), b.optional(1)}, b.attributes, {}, b.name()};
  for (size_t i = 2; i < 7; ++i) {
    spec.inputs.push_back(b.optional(i)
                              ? b.add("DequantizeLinear", {b.input(i), b.input(i + 6), b.optional(i + 11)})
                              : nullptr);
  }
  spec.inputs.push_back(b.optional(7));
  NodeExpansion plain(b.graph(), spec);
  return embedLayerNorm(plain);
}

Tensors fusedMatMul(NodeExpansion& b) {
  const auto operand = [&](size_t index, const std::string& side) {
    Tensor* x = b.input(index);
    if (x->rank() < 2) return x;
    Integers order = allAxes(x->rank());
    if (b.attributes.flag("transBatch" + side))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (b.attributes.flag("trans" + side)) std::swap(order[order.size() - 2], order.back());
    return std::ranges::is_sorted(order) ? x : b.permuted(x, order);
  };
  return {b.add(
      "Mul", {b.add("MatMul", {operand(0, "A"), operand(1, "B")}), double{b.attributes.real("alpha", 1)}})};
}

Expander gelu(const char* approximate) {
  return [=](NodeExpansion& b) {
    return Tensors{b.add("Gelu", {b.plus(b.input(0), b.optional(1))}, {{"approximate", approximate}})};
  };
}

Tensors matMulAndGelu(NodeExpansion& b) {
  return {b.add("Gelu", {b.plus(b.add("MatMul", {b.input(0), b.input(1)}), b.optional(2))},
                {{"approximate", "tanh"}})};
}

Tensors quickGelu(NodeExpansion& b) {
  return {b.add("Swish", {b.input(0)}, {{"alpha", b.attributes.real("alpha", 1.702F)}})};
}

}  // namespace

OperatorTable transformerOperators() {
  return {
      {"BiasGelu", {gelu("none"), 2}},
      // mask_index_type is only for onnxruntime's shape inference.
      {"EmbedLayerNormalization", {embedLayerNorm, 9, {"epsilon", "mask_index_type"}}},
      {"FastGelu", {gelu("tanh"), 2}},
      {"FusedMatMul", {fusedMatMul, 2, {"alpha", "transA", "transB", "transBatchA", "transBatchB"}}},
      {"Gelu", {gelu("none"), 1}},
      {"GemmFastGelu", {matMulAndGelu, 3}},
      {"QEmbedLayerNormalization", {quantisedEmbedLayerNorm, 18, {"epsilon"}}},
      {"QuickGelu", {quickGelu, 1, {"alpha"}}},
      {"SkipLayerNormalization", {[](NodeExpansion& b) { return skipNorm(b, false); }, 5, {"epsilon"}}},
      {"SkipSimplifiedLayerNormalization",
       {[](NodeExpansion& b) { return skipNorm(b, true); }, 4, {"epsilon"}}},
      {"TransposeMatMul", {fusedMatMul, 2, {"alpha", "transA", "transB"}}},
  };
}

// onnxruntime's optimiser puts these in the standard domain, whatever the model's opset is.
OperatorTable undeclaredOperators() {
  return {
      {"LayerNormalization",
       {.expand = asAtOpset("LayerNormalization", 17),
        .inputCount = 3,
        .attributes = {"axis", "epsilon", "stash_type"},
        .standardFrom = 17}},
      {"SimplifiedLayerNormalization", {simplifiedNorm, 2, {"axis", "epsilon", "stash_type"}}},
  };
}

}  // namespace kiln
