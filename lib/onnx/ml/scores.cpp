#include "lib/onnx/ml/scores.h"

#include <cmath>
#include <numbers>

namespace kiln {
namespace {

/// The inverse of the normal distribution, through Winitzki's approximation of the inverse error function, as
/// in onnxruntime.
Tensor* probit(NodeExpansion& b, Tensor* probability) {
  constexpr double a = 0.147;
  Tensor* x = b.add("Sub", {b.add("Mul", {probability, 2.0}), 1.0});
  Tensor* logarithm = b.add("Log", {b.add("Mul", {b.add("Sub", {1.0, x}), b.add("Add", {1.0, x})})});
  Tensor* middle = b.add("Add", {b.add("Mul", {logarithm, 0.5}), 2 / (std::numbers::pi * a)});
  Tensor* root =
      b.add("Sqrt", {b.add("Sub", {b.add("Mul", {middle, middle}), b.add("Div", {logarithm, a})})});
  Tensor* magnitude = b.add("Sqrt", {b.add("Mul", {b.add("Sub", {root, middle}), 2.0})});
  return b.add("Mul", {magnitude, b.add("Sign", {x})});
}

}  // namespace

Tensor* featureRows(NodeExpansion& b, ElementType type, size_t index) {
  Tensor* x = b.cast(b.input(index), type);
  return x->rank() == 1 ? b.withAxes(x, {0}) : b.add("Flatten", {x});
}

Tensor* postTransformed(NodeExpansion& b, Tensor* scores, const std::string& transform) {
  if (transform == "PROBIT") return probit(b, scores);
  if (transform == "NONE" || scores->shape()[1] == 1) return scores;
  if (transform == "LOGISTIC") return b.add("Sigmoid", {scores});
  if (transform == "SOFTMAX_ZERO")
    scores = b.add("Where", {b.add("Greater", {b.add("Abs", {scores}), 1e-7}), scores, -HUGE_VAL});
  return b.add("Softmax", {scores});
}

Tensor* bothClasses(NodeExpansion& b, Tensor* column, const std::string& transform, bool isProbability) {
  const bool isLogistic = transform == "LOGISTIC";
  Tensor* first = isProbability && !isLogistic ? b.add("Sub", {1.0, column}) : b.add("Neg", {column});
  Tensor* scores = b.add("Concat", {first, column}, {{"axis", 1}});
  return isLogistic || transform == "PROBIT" ? postTransformed(b, scores, transform) : scores;
}

Integers classLabels(const NodeExpansion& b, const char* name) {
  if (b.attributes.contains("classlabels_strings"))
    throw InputError(
        "its class labels are strings, which kiln does not have; train the model on integer labels");
  return b.attributes.integers(name);
}

Tensor* bestLabel(NodeExpansion& b, Tensor* scores, const Integers& labels) {
  if (scores->shape()[1] != std::ssize(labels))
    throw InputError("it has ", labels.size(), " labels for ", scores->shape()[1], " classes");
  return b.add("Gather", {labels, b.add("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}})});
}

Tensor* binaryLabel(NodeExpansion& b, Tensor* column, double threshold, const Integers& labels) {
  Tensor* isSecond = b.add("Greater", {b.add("Squeeze", {column, Integers{1}}), threshold});
  return b.add("Where", {isSecond, wholeNumber(labels.at(1)), wholeNumber(labels.at(0))});
}

}  // namespace kiln
