// The linear models of ai.onnx.ml.
#include "lib/onnx/ml/scores.h"

namespace kiln {
namespace {

using enum ElementType;

Tensor* linearScores(NodeExpansion& b, int64_t count) {
  const Reals coefficients = b.reals("coefficients");
  const Reals intercepts = b.reals("intercepts");
  if (count < 1 || std::ssize(coefficients) % count != 0)
    throw InputError("its ", coefficients.size(), " coefficients are not ", count, " rows of equal length");
  const Array weights = Array::ofReals(Float32, {count, std::ssize(coefficients) / count},
                                       {coefficients.begin(), coefficients.end()});
  Tensor* bias = std::ssize(intercepts) == count ? b.graph().addWeight(b.list("intercepts")) : nullptr;
  return b.add("Gemm", {featureRows(b, Float32), weights, bias}, {{"transB", 1}});
}

Tensors linearRegressor(NodeExpansion& b) {
  return {postTransformed(b, linearScores(b, b.attributes.integer("targets", 1)),
                          b.attributes.choice("post_transform", postTransforms))};
}

Tensors linearClassifier(NodeExpansion& b) {
  const Integers labels = classLabels(b, "classlabels_ints");
  const std::string transform = b.attributes.choice("post_transform", postTransforms);
  const Reals intercepts = b.reals("intercepts");
  Tensor* scores = linearScores(b, intercepts.empty() ? std::ssize(labels) : std::ssize(intercepts));
  if (scores->shape()[1] != 1) return {bestLabel(b, scores, labels), postTransformed(b, scores, transform)};
  if (labels.size() != 2) return {binaryLabel(b, scores, 0, {0, 1}), postTransformed(b, scores, transform)};
  return {binaryLabel(b, scores, 0, labels), bothClasses(b, scores, transform, true)};
}

}  // namespace

OperatorTable linearModelOperators() {
  return {
      // multi_class only records how the model was trained.
      {"LinearClassifier",
       {linearClassifier,
        1,
        {"classlabels_ints", "classlabels_strings", "coefficients", "intercepts", "multi_class",
         "post_transform"}}},
      {"LinearRegressor", {linearRegressor, 1, {"coefficients", "intercepts", "post_transform", "targets"}}},
  };
}

}  // namespace kiln
