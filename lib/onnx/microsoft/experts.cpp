// onnxruntime's mixtures of experts. Each token reads the matrices of its experts in place, by GroupedMatMul.
#include "lib/onnx/microsoft/packed_codes.h"

namespace kiln {
namespace {

/// One matmul of every expert. The weights are [experts, outputs, inputs], and the bias may be null.
struct Projection {
  Tensor* weights;
  Tensor* bias;
};

/// The experts that each token goes to, and the share of each in its result. Both are [tokens, k].
struct Routes {
  Tensor* experts;
  Tensor* shares;
};

/// Of two experts with equal scores, onnxruntime takes the later, whereas TopK would take the earlier.
Tensor* chosenExperts(NodeExpansion& b) {
  Tensor* reversed =
      b.add("Slice", {b.input(1, 2), Integers{-1}, Integers{INT64_MIN}, Integers{1}, Integers{-1}});
  Tensor* fromEnd = b.addOp("TopK", {reversed, Integers{b.attributes.integer("k", 1)}}, {}, 2)->output(1);
  return b.add("Sub", {b.add("Sub", {b.sizeOf(reversed, 1), 1.0}), fromEnd});
}

Tensor* ofExperts(NodeExpansion& b, Tensor* scores, Tensor* experts) {
  return b.add("GatherElements", {scores, experts}, {{"axis", 1}});
}

Routes softmaxRoutes(NodeExpansion& b, bool normalises) {
  Tensor* experts = chosenExperts(b);
  return {experts, normalises ? b.add("Softmax", {ofExperts(b, b.input(1), experts)})
                              : ofExperts(b, b.add("Softmax", {b.input(1)}), experts)};
}

Routes weightedRoutes(NodeExpansion& b, Tensor* weights) {
  Tensor* experts = chosenExperts(b);
  Tensor* shares = ofExperts(b, weights, experts);
  if (!b.isOn("normalize_routing_weights")) return {experts, shares};
  Tensor* total = b.add("ReduceSum", {shares, Integers{1}});
  return {experts, b.add("Where", {b.add("Equal", {total, 0.0}), 0.0, b.add("Div", {shares, total})})};
}

/// The gates and the values alternate along each row.
Tensor* swiglu(NodeExpansion& b, Tensor* rows) {
  if (b.attributes.integer("swiglu_fusion", 0) != 1)
    throw InputError("kiln takes swiglu only with a swiglu_fusion of 1");
  const auto everyOther = [&](int64_t first) {
    return b.add("Slice", {rows, Integers{first}, Integers{INT64_MAX}, Integers{-1}, Integers{2}});
  };
  Tensor* gates = everyOther(0);
  Tensor* values = everyOther(1);
  if (b.attributes.contains("swiglu_limit")) {
    const double limit = b.attributes.get<float>("swiglu_limit");
    gates = b.add("Min", {gates, limit});
    values = b.add("Clip", {values, -limit, limit});
  }
  return b.add("Mul", {b.add("Swish", {gates}, {{"alpha", b.attributes.real("activation_alpha", 1)}}),
                       b.add("Add", {values, double{b.attributes.real("activation_beta", 0)}})});
}

Tensor* activated(NodeExpansion& b, Tensor* rows) {
  const std::string type =
      b.attributes.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  if (type == "swiglu") return swiglu(b, rows);
  if (type == "gelu") return b.add("Gelu", {rows}, {{"approximate", "tanh"}});
  return type == "identity" ? rows : b.add(type == "relu" ? "Relu" : "Swish", {rows});
}

Tensors mixture(NodeExpansion& b, const Routes& routes, const Projection& up, const Projection& down) {
  const auto project = [&](Tensor* x, const Projection& by, Tensor* experts) {
    return b.add("GroupedMatMul", {b.add("Flatten", {x}, {{"axis", -1}}), by.weights, experts, by.bias},
                 {{"transB", 1}});
  };
  Tensor* hidden = activated(b, project(b.input(0), up, routes.experts));
  Tensor* results = project(hidden, down, b.add("Flatten", {routes.experts}, {{"axis", 2}}));
  Tensor* shape =
      b.add("Concat", {b.add("Shape", {routes.experts}), dimensionsOf(b, results, 2)}, {{"axis", 0}});
  Tensor* weighted =
      b.add("Mul", {b.add("Reshape", {results, shape}, {{"allowzero", 1}}), b.withAxes(routes.shares, {2})});
  Tensor* sums = b.add("ReduceSum", {weighted, Integers{1}}, {{"keepdims", 0}});
  return {b.add("Reshape", {sums, b.add("Shape", {b.input(0)})}, {{"allowzero", 1}})};
}

Tensors floatMixture(NodeExpansion& b) {
  return mixture(b, softmaxRoutes(b, b.isOn("normalize_routing_weights")), {b.input(2, 3), b.optional(3)},
                 {b.input(4, 3), b.optional(5)});
}

/// The codes are the input at `index`, and their scales and the bias follow them.
Projection quantisedProjection(NodeExpansion& b, const std::string& name, size_t index, size_t zerosIndex) {
  const int64_t bits =
      b.attributes.integer(name + "_expert_weight_bits", b.attributes.integer("expert_weight_bits", 4));
  expectCodeBits(bits);
  const Array& packed = constantInput(b, index);
  if (packed.shape().size() != 3 || packed.size() == 0)
    throw InputError("its ", name, " weights have the shape ", packed.shape(),
                     ", but must have rank 3 and not be empty");
  const int64_t experts = packed.shape()[0];
  const int64_t width = packed.shape()[1];
  const int64_t depth = packed.shape()[2] * 8 / bits;
  const int64_t stated = b.attributes.integer("block_size", 0);
  const bool hasBlocks = b.input(index + 1)->rank() == 3;
  const int64_t blockSize = hasBlocks && stated > 0 ? stated : depth;
  if (depth % blockSize != 0)
    throw InputError("its block_size of ", blockSize, " does not divide the ", depth, " inputs of ", name);
  const Integers blocks{experts, width, depth / blockSize};
  const auto zeroPoints = [&] {
    if (!b.optional(zerosIndex)) return middleCodes(blocks, bits);
    const int64_t rows = hasBlocks ? experts * width : experts;
    return unpackRows(constantInput(b, zerosIndex), rows, blocks, bits);
  };
  const Array codes = unpackRows(packed, experts * width, {experts, width, depth}, bits);
  Tensor* scales = hasBlocks ? b.input(index + 1) : b.withAxes(b.input(index + 1, 2), {2});
  return {b.add("DequantizeLinear", {codes, b.cast(scales, b.input(0)->type()), zeroPoints()},
                {{"axis", 2}, {"block_size", blockSize}}),
          b.optional(index + 2)};
}

Tensors quantisedMixture(NodeExpansion& b) {
  if (b.isOn("weights_prepacked"))
    throw InputError("its weights are prepacked for CUDA; export the model for the CPU");
  // Without router_weights, onnxruntime's CPU provider normalises whatever the attribute says.
  const Routes routes = b.optional(14) ? weightedRoutes(b, b.input(14, 2)) : softmaxRoutes(b, true);
  return mixture(b, routes, quantisedProjection(b, "fc1", 2, 11), quantisedProjection(b, "fc2", 5, 12));
}

}  // namespace

OperatorTable expertOperators() {
  const Strings routed{"activation_alpha",          "activation_beta", "activation_type", "k",
                       "normalize_routing_weights", "swiglu_fusion",   "swiglu_limit"};
  return {
      {"MoE", {floatMixture, 6, routed, {{"swiglu_limit_after_activation", 0}, {"use_sparse_mixer", 0}}}},
      // accuracy_level only permits less precision, and fc3_expert_weight_bits describes a refused input.
      {"QMoE",
       {quantisedMixture,
        15,
        extended(routed, {"accuracy_level", "block_size", "expert_weight_bits", "fc1_expert_weight_bits",
                          "fc2_expert_weight_bits", "fc3_expert_weight_bits", "weights_prepacked"}),
        {{"quant_type", "int"}, {"swiglu_limit_after_activation", 0}, {"use_sparse_mixer", 0}},
        {8, 9, 10, 13}}},
  };
}

}  // namespace kiln
