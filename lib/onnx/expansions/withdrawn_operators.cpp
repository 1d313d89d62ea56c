// The experimental operators that ONNX dropped in 2019. Old files still have them, and onnxruntime runs them.
#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

Tensor* scaledBy(NodeExpansion& b, Tensor* x, const char* name) {
  return b.add("Mul", {x, double{b.attributes.real(name, 1)}});
}

/// alpha * function(beta * x)
Expander scaledActivation(const char* function) {
  return [=](NodeExpansion& b) {
    return Tensors{scaledBy(b, b.add(function, {scaledBy(b, b.input(0), "beta")}), "alpha")};
  };
}

Tensors affine(NodeExpansion& b) {
  return {b.add("Add", {scaledBy(b, b.input(0), "alpha"), double{b.attributes.real("beta", 0)}})};
}

Tensors imageScaler(NodeExpansion& b) {
  Tensor* x = b.input(0, 4);
  const Reals bias = b.reals("bias");
  Tensor* scaled = scaledBy(b, x, "scale");
  if (bias.empty()) return {scaled};
  return {b.add("Add",
                {scaled, Array::ofReals(x->type(), {std::ssize(bias), 1, 1}, {bias.begin(), bias.end()})})};
}

/// `border` is left, top, right and bottom. `scale`, if given, is the height and the width to keep.
Tensors crop(NodeExpansion& b) {
  const Integers border = b.attributes.integers("border");
  const Integers kept = b.attributes.integers("scale");
  if (border.size() != 4 || (!kept.empty() && kept.size() != 2))
    throw InputError("it needs 4 numbers in its border, and 2 in its scale if it has one");
  Tensor* x = b.input(0, 4);
  Tensor* starts = b.graph().addWeight(Array::ofList({border[1], border[0]}));
  Tensor* ends = kept.empty()
                     ? b.add("Sub", {b.cut(b.add("Shape", {x}), 0, 2, 4), Integers{border[3], border[2]}})
                     : b.add("Add", {starts, kept});
  return {b.add("Slice", {x, starts, ends, Integers{2, 3}})};
}

Tensors meanVarianceNormalisation(NodeExpansion& b) {
  Tensor* x = b.input(0, 4);
  const Integers axes = b.attributes.flag("across_channels") ? allAxes(4) : Integers{0, 2, 3};
  Tensor* centred = b.add("Sub", {x, b.add("ReduceMean", {x, axes})});
  if (!b.attributes.flag("normalize_variance", true)) return {centred};
  return {b.add("Div",
                {centred, b.add("Sqrt", {b.add("ReduceMean", {b.add("Mul", {centred, centred}), axes})})})};
}

}  // namespace

OperatorTable withdrawnOperators() {
  return {
      {"Affine", {affine, 1, {"alpha", "beta"}}},
      {"Crop", {crop, 1, {"border", "scale"}}},
      {"DynamicSlice", {asAtOpset("Slice", 10), 4}},
      {"ImageScaler", {imageScaler, 1, {"bias", "scale"}}},
      {"MeanVarianceNormalization",
       {.expand = meanVarianceNormalisation,
        .inputCount = 1,
        .attributes = {"across_channels", "normalize_variance"},
        .standardFrom = 9}},
      {"ParametricSoftplus", {scaledActivation("Softplus"), 1, {"alpha", "beta"}}},
      {"Scale", {[](NodeExpansion& b) { return Tensors{scaledBy(b, b.input(0), "scale")}; }, 1, {"scale"}}},
      {"ScaledTanh", {scaledActivation("Tanh"), 1, {"alpha", "beta"}}},
      {"ThresholdedRelu",
       {.expand = asAtOpset("ThresholdedRelu", 10),
        .inputCount = 1,
        .attributes = {"alpha"},
        .standardFrom = 10}},
  };
}

}  // namespace kiln
