#include <algorithm>
#include <cmath>

#include "kiln/transforms/transforms.h"

namespace kiln {
namespace {

bool hasConstantParameters(const Op& op) {
  return std::all_of(op.inputs().begin() + 1, op.inputs().end(),
                     [](const Tensor* input) { return !input || input->isWeight(); });
}

bool fold(Graph& graph, Op* norm, Op* conv) {
  const Array& weights = conv->input(1)->data();
  const int64_t features = weights.shape()[0];
  std::vector<double> values = weights.reals();
  std::vector<double> bias = conv->input(2) ? conv->input(2)->data().reals() : std::vector<double>(features);
  for (int64_t feature = 0; feature < features; ++feature) {
    const auto parameter = [&](size_t index) { return norm->input(index)->data().realAt(feature); };
    const double scale = parameter(1) / std::sqrt(parameter(4) + norm->attributes().real("epsilon", 1e-5F));
    bias[feature] = (bias[feature] - parameter(3)) * scale + parameter(2);
    const int64_t length = weights.size() / features;
    for (int64_t i = feature * length; i < (feature + 1) * length; ++i) values[i] *= scale;
  }
  // In a narrow type, the folded numbers may overflow where the separate ones did not.
  const auto fits = [&](double value) {
    return std::isfinite(narrowScalar(weights.type(), Scalar::ofReal(value)).real());
  };
  if (!std::ranges::all_of(values, fits) || !std::ranges::all_of(bias, fits)) return false;

  const Tensors inputs{conv->input(0),
                       graph.addWeight(Array::ofReals(weights.type(), weights.shape(), values)),
                       graph.addWeight(Array::ofReals(weights.type(), {features}, bias))};
  graph.replaceOp(norm, graph.addOp({"Conv", inputs, conv->attributes(), {""}, conv->name()})->outputs());
  graph.eraseOp(conv);
  return true;
}

}  // namespace

bool foldBatchNormIntoConv(Graph& graph) {
  bool changed = false;
  for (Op* norm : graph.ops()) {
    if (norm->type() != "BatchNormalization") continue;
    const Tensor* between = norm->input(0);
    Op* conv = between->producer();
    if (!conv || conv->type() != "Conv" || between->isOutput() || between->consumers().size() != 1) continue;
    if (hasConstantParameters(*norm) && hasConstantParameters(*conv) && fold(graph, norm, conv))
      changed = true;
  }
  return changed;
}

}  // namespace kiln
