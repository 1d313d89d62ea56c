// What onnxruntime's optimisers write for convolutional networks and diffusion models.
#include "lib/onnx/expansions/expanded_operators.h"
#include "lib/onnx/expansions/expansion.h"
#include "lib/onnx/opsets/opsets.h"

namespace kiln {
namespace {

/// For each activation that can be fused, the attributes that its parameters stand for.
const Strings& parametersOf(const std::string& activation) {
  static const std::map<std::string, Strings> table{
      {"Clip", {"min", "max"}},
      {"Elu", {"alpha"}},
      {"HardSigmoid", {"alpha", "beta"}},
      {"HardSwish", {}},
      {"LeakyRelu", {"alpha"}},
      {"ParametricSoftplus", {"alpha", "beta"}},
      {"Relu", {}},
      {"ScaledTanh", {"alpha", "beta"}},
      {"Selu", {"alpha", "gamma"}},
      {"Sigmoid", {}},
      {"Softplus", {}},
      {"Softsign", {}},
      {"Tanh", {}},
      {"ThresholdedRelu", {"alpha"}},
  };
  const auto found = table.find(activation);
  if (found != table.end()) return found->second;
  throw InputError("its activation ", quote(activation),
                   " is not one that kiln knows; convert the model that the optimiser was given");
}

Tensor* activated(NodeExpansion& b, Tensor* x, const std::string& type, const Attributes& parameters) {
  // At this opset Clip still took its bounds as attributes.
  constexpr int64_t opset = 10;
  const OpSpec spec{type, {x}, parameters};
  return (isExpandedOperator(type, opset) ? addExpandedOperator(b.graph(), spec)
                                          : addUpgraded(b.graph(), spec, opset))[0];
}

Tensors fusedConvolution(NodeExpansion& b, bool isLast) {
  Tensor* y = b.add("Conv", {isLast ? b.channelsFirst(b.input(0)) : b.input(0), b.input(1), b.optional(2)},
                    b.without({"activation", "activation_params"}));
  Tensor* sum = b.plus(isLast ? b.channelsLast(y) : y, b.optional(3));
  const std::string type = b.attributes.text("activation", "");
  if (type.empty()) return {sum};
  const Strings& names = parametersOf(type);
  const Reals values = b.reals("activation_params");
  if (values.size() < names.size())
    throw InputError("its activation ", type, " needs ", names.size(), " activation_params, not ",
                     values.size());
  Attributes parameters;
  for (size_t i = 0; i < names.size(); ++i) parameters[names[i]] = values[i];
  return {activated(b, sum, type, parameters)};
}

Tensors fusedGemm(NodeExpansion& b) {
  Tensor* y = b.add("Gemm", {b.input(0), b.input(1), b.optional(2)},
                    b.without({"activation", "activation_alpha", "activation_beta", "activation_gamma"}));
  const std::string type = b.attributes.text("activation", "");
  if (type.empty()) return {y};
  Attributes parameters;
  for (const std::string& name : parametersOf(type)) {
    if (b.attributes.contains("activation_" + name)) parameters[name] = b.attributes.at("activation_" + name);
  }
  return {activated(b, y, type, parameters)};
}

/// The weights have their input channels last too.
Tensors channelsLastConvolution(NodeExpansion& b) {
  return {b.channelsLast(b.add(
      "Conv", {b.channelsFirst(b.input(0)), b.channelsFirst(b.input(1)), b.optional(2)}, b.attributes))};
}

/// The padding of a transposed convolution only crops its result.
Tensors croppedTransposedConvolution(NodeExpansion& b) {
  Tensor* y = b.add("ConvTranspose", {b.input(0), b.input(1), b.optional(3)}, b.attributes);
  return {b.add("Pad", {y, b.add("Neg", {b.input(2, 1)}), b.scalar(y, 0), axesFrom(2, y->rank())})};
}

Tensors channelsLastMaxPool(NodeExpansion& b) {
  return {b.channelsLast(b.add("MaxPool", {b.channelsFirst(b.input(0))}, b.attributes))};
}

/// The gain and the bias may be float32 when the data is not, so the norm is computed in their type.
Tensor* groupNorm(NodeExpansion& b, Tensor* x) {
  const bool isLast = b.attributes.flag("channels_last", true);
  Tensor* converted = b.cast(isLast ? b.channelsFirst(x) : x, b.input(1)->type());
  Tensor* y = b.add("GroupNormalization", {converted, b.input(1), b.input(2)},
                    {{"num_groups", b.attributes.get<int64_t>("groups")},
                     {"epsilon", b.attributes.real("epsilon", 1e-5F)}});
  if (b.attributes.flag("activation")) y = b.add("Mul", {y, b.add("Sigmoid", {y})});
  return b.cast(isLast ? b.channelsLast(y) : y, x->type());
}

Tensors skipGroupNorm(NodeExpansion& b) {
  const bool isLast = b.attributes.flag("channels_last", true);
  Tensor* skip = b.input(3);
  if (skip->rank() == 2) skip = b.withAxes(skip, isLast ? Integers{1, 2} : Integers{2, 3});
  Tensor* bias = b.optional(4) && !isLast ? b.withAxes(b.input(4), {1, 2}) : b.optional(4);
  Tensor* sum = b.plus(b.plus(b.input(0, 4), skip), bias);
  return {groupNorm(b, sum), sum};
}

Tensors biasSplitGelu(NodeExpansion& b) {
  const Op* halves =
      b.addOp("Split", {b.plus(b.input(0), b.input(1))}, {{"axis", -1}, {"num_outputs", 2}}, 2);
  return {b.add("Mul", {halves->output(0), b.add("Gelu", {halves->output(1)})})};
}

}  // namespace

OperatorTable convolutionalOperators() {
  const Strings window{"auto_pad", "dilations", "kernel_shape", "pads", "strides"};
  const Strings fused = extended(window, {"activation", "activation_params", "group"});
  return {
      {"BiasAdd",
       {[](NodeExpansion& b) { return Tensors{b.plus(b.plus(b.input(0), b.input(1)), b.input(2))}; }, 3}},
      {"BiasSplitGelu", {biasSplitGelu, 2}},
      {"ConvTransposeWithDynamicPads",
       {croppedTransposedConvolution,
        4,
        {"dilations", "group", "kernel_shape", "output_padding", "strides"},
        {{"auto_pad", "NOTSET"}}}},
      {"FusedConv", {[](NodeExpansion& b) { return fusedConvolution(b, false); }, 4, fused}},
      {"FusedGemm",
       {fusedGemm,
        3,
        {"activation", "activation_alpha", "activation_beta", "activation_gamma", "alpha", "beta", "transA",
         "transB"}}},
      {"GridSample", {asAtOpset("GridSample", 16), 2, {"align_corners", "mode", "padding_mode"}}},
      {"GroupNorm",
       {[](NodeExpansion& b) { return Tensors{groupNorm(b, b.input(0))}; },
        3,
        {"activation", "channels_last", "epsilon", "groups"}}},
      {"NhwcConv", {channelsLastConvolution, 3, extended(window, {"group"})}},
      {"NhwcFusedConv", {[](NodeExpansion& b) { return fusedConvolution(b, true); }, 4, fused}},
      {"NhwcMaxPool", {channelsLastMaxPool, 1, extended(window, {"ceil_mode"})}},
      {"SkipGroupNorm", {skipGroupNorm, 5, {"activation", "channels_last", "epsilon", "groups"}}},
  };
}

}  // namespace kiln
