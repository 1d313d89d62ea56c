// onnxruntime's operators for linear attention, and for the convolutions and gates around it.
#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

using enum ElementType;

Tensor* asFloat(NodeExpansion& b, Tensor* x) { return x ? b.cast(x, Float32) : nullptr; }

/// Repeats each head of [batch, length, heads * width] consecutively, so that there are `wanted` heads.
Tensor* repeatedHeads(NodeExpansion& b, Tensor* x, int64_t heads, int64_t wanted) {
  if (heads < 1 || wanted % heads != 0)
    throw InputError("its ", wanted, " heads cannot share ", heads, " heads");
  if (heads == wanted) return x;
  const int64_t width = staticSize(x, -1) / heads;
  Tensor* byHead = b.add("Reshape", {x, Integers{0, 0, heads, 1, width}});
  return b.add("Reshape",
               {b.add("Expand", {byHead, Integers{wanted / heads, 1}}), Integers{0, 0, wanted * width}});
}

/// Unlike the standard operator, this may have fewer heads of queries or of keys than of values.
Tensors linearAttention(NodeExpansion& b) {
  const int64_t queryHeads = b.attributes.get<int64_t>("q_num_heads");
  const int64_t stateHeads = b.attributes.get<int64_t>("kv_num_heads");
  const int64_t resultHeads = std::max(queryHeads, stateHeads);
  const int64_t keyHeads =
      staticSize(b.input(1, 3), -1) * queryHeads / std::max<int64_t>(staticSize(b.input(0, 3), -1), 1);
  Attributes attributes = b.without({"state_window"});
  attributes["q_num_heads"] = resultHeads;
  return b
      .addOp("LinearAttention",
             {repeatedHeads(b, b.input(0), queryHeads, resultHeads),
              repeatedHeads(b, b.input(1), keyHeads, stateHeads), b.input(2), b.optional(3), b.optional(4),
              b.optional(5)},
             attributes, 2)
      ->outputs();
}

/// An input of GatedDeltaNet in float32, with a packed axis of tokens split into batch and length.
Tensor* bySequence(NodeExpansion& b, size_t index) {
  Tensor* x = asFloat(b, b.input(index));
  if (b.input(0)->rank() == (b.optional(1) ? 4 : 3)) return x;
  Tensor* batch = dimensionsOf(b, b.input(6, 4), 0, 1);
  Tensor* length = b.add("Div", {dimensionsOf(b, x, 0, 1), batch});
  return b.add("Reshape", {x, b.add("Concat", {batch, length, dimensionsOf(b, x, 1)}, {{"axis", 0}})},
               {{"allowzero", 1}});
}

/// The queries, the keys and the values, each as [batch, length, heads, width].
Tensors deltaNetHeads(NodeExpansion& b) {
  if (b.optional(1)) return {bySequence(b, 0), bySequence(b, 1), bySequence(b, 2)};
  Tensor* state = b.input(6, 4);
  const int64_t valueSize = staticSize(state, 1) * staticSize(state, 2);
  const int64_t keySize = (staticSize(b.input(0), -1) - valueSize) / 2;
  const Op* parts =
      b.addOp("Split", {bySequence(b, 0), Integers{keySize, keySize, valueSize}}, {{"axis", 2}}, 3);
  const auto heads = [&](size_t index, int64_t size, int64_t width) {
    return b.add("Reshape",
                 {parts->output(index), Integers{0, 0, size / std::max<int64_t>(width, 1), width}});
  };
  return {heads(0, keySize, staticSize(state, 3)), heads(1, keySize, staticSize(state, 3)),
          heads(2, valueSize, staticSize(state, 2))};
}

/// The logarithm of the decay, as [batch, length, heads, 1 or the width of a key].
Tensor* deltaNetDecay(NodeExpansion& b, int64_t heads) {
  Tensor* decay = bySequence(b, 4);
  if (decay->rank() == 3) decay = b.withAxes(decay, {3});
  const std::string type =
      b.attributes.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  if (type == "none") return decay;
  Tensor* rate = b.withAxes(b.add("Exp", {b.input(7, 1)}), {1});
  Tensor* biased = b.plus(decay, b.add("Reshape", {b.input(8), Integers{heads, -1}}));
  if (type == "softplus" || type == "qwen")
    return b.add("Mul", {b.add("Softplus", {biased}), b.add("Neg", {rate})});
  return b.add("Mul", {b.add("Sigmoid", {b.add("Mul", {biased, rate})}),
                       double{b.attributes.real("gate_lower_bound", -5)}});
}

/// LinearAttention with an axis for the heads, and with its state transposed.
Tensors gatedDeltaNet(NodeExpansion& b) {
  const Tensors parts = deltaNetHeads(b);
  const int64_t heads = staticSize(parts[2], 2);
  const auto joinedHeads = [&](Tensor* x) {
    return b.add("Reshape", {x, Integers{0, 0, staticSize(x, 2) * staticSize(x, 3)}});
  };
  const auto keyLike = [&](Tensor* x) {
    if (b.attributes.flag("qk_l2_norm"))
      x = b.add("Div",
                {x, b.add("Sqrt", {b.add("Add", {b.add("ReduceSumSquare", {x, Integers{3}}), 1e-12})})});
    return repeatedHeads(b, joinedHeads(x), staticSize(x, 2), heads);
  };
  const auto transposed = [&](Tensor* state) { return state ? b.permuted(state, {0, 1, 3, 2}) : nullptr; };
  Tensor* decay = b.optional(4) ? joinedHeads(deltaNetDecay(b, heads)) : nullptr;
  Tensor* beta = b.optional(5) ? bySequence(b, 5) : nullptr;
  if (b.attributes.choice("beta_activation", {"none", "sigmoid"}) == "sigmoid" && beta)
    beta = b.add("Sigmoid", {beta});
  const Op* attention = b.addOp(
      "LinearAttention",
      {keyLike(parts[0]), keyLike(parts[1]), joinedHeads(parts[2]), transposed(b.optional(6)), decay, beta},
      {{"q_num_heads", heads},
       {"kv_num_heads", heads},
       {"scale", b.attributes.real("scale", 0)},
       {"update_rule", b.attributes.text("update_rule", "gated_delta")}},
      2);
  Tensor* tokens = dimensionsOf(b, b.input(0), 0, b.optional(1) ? -2 : -1);
  Tensor* shape = b.add("Concat", {tokens, dimensionsOf(b, parts[2], 2)}, {{"axis", 0}});
  return {b.cast(b.add("Reshape", {attention->output(0), shape}, {{"allowzero", 1}}), b.input(0)->type()),
          transposed(attention->output(1))};
}

Tensors causalConvolution(NodeExpansion& b) {
  const auto turned = [&](Tensor* x) {
    return x && b.attributes.flag("channels_last") ? b.permuted(x, {0, 2, 1}) : x;
  };
  Attributes attributes{{"activation", b.attributes.text("activation", "none")}};
  if (b.attributes.contains("dilation")) attributes["dilation"] = b.attributes.at("dilation");
  const Op* convolution =
      b.addOp("CausalConvWithState",
              {turned(b.input(0, 3)), b.input(1), b.optional(2), turned(b.optional(3))}, attributes, 2);
  return {turned(convolution->output(0)), turned(convolution->output(1))};
}

Tensors linearAttentionGate(NodeExpansion& b) {
  Tensor* rate = b.add("Softplus", {b.plus(asFloat(b, b.input(0)), b.input(1))});
  Tensors gates{b.cast(b.add("Mul", {rate, b.input(2)}), b.input(0)->type())};
  if (b.optional(3)) gates.push_back(b.add("Sigmoid", {b.input(3)}));
  return gates;
}

/// The input is normalised in groups of consecutive elements, each as long as the gain.
Tensors gatedNorm(NodeExpansion& b) {
  Tensor* x = b.input(0);
  Tensor* groups = b.add("Reshape", {asFloat(b, x), Integers{-1, staticSize(b.input(1, 1), 0)}});
  Tensor* normed = b.add("RMSNormalization", {groups, asFloat(b, b.input(1))}, b.without({"activation"}));
  const bool isSigmoid = b.attributes.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  Tensor* gate = b.add(isSigmoid ? "Sigmoid" : "Swish", {asFloat(b, b.input(2))});
  return {b.cast(b.add("Mul", {b.add("Reshape", {normed, b.add("Shape", {x})}, {{"allowzero", 1}}), gate}),
                 x->type())};
}

Tensors gatedSum(NodeExpansion& b) { return {b.plus(b.input(0), b.add("Mul", {b.input(1), b.input(2)}))}; }

}  // namespace

OperatorTable recurrentOperators() {
  // chunk_size is only a hint for onnxruntime's kernels.
  return {
      {"CausalConvWithState",
       {causalConvolution,
        4,
        {"activation", "channels_last", "dilation"},
        {{"input_channel_offset", 0},
         {"input_channels", 0},
         {"ndim", 1},
         {"state_channels_last", -1},
         {"state_length", 0},
         {"state_update_capacity", 0},
         {"state_window", 0}}}},
      {"GatedAdd", {gatedSum, 3}},
      {"GatedDeltaNet",
       {gatedDeltaNet,
        9,
        {"beta_activation", "chunk_size", "gate_activation", "gate_lower_bound", "qk_l2_norm", "scale",
         "update_rule"},
        {{"state_update_capacity", 0}},
        {3}}},
      {"GatedRMSNorm", {gatedNorm, 3, {"activation", "epsilon"}}},
      {"LinearAttention",
       {linearAttention,
        6,
        {"chunk_size", "kv_num_heads", "q_num_heads", "scale", "update_rule"},
        {{"state_window", 0}}}},
      {"LinearAttentionGate", {linearAttentionGate, 4}},
  };
}

}  // namespace kiln
