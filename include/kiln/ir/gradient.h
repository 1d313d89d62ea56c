// An operator's rule for reverse-mode differentiation, written in ordinary operators.
#pragma once

#include <functional>

#include "kiln/ir/builder.h"

namespace kiln {

/// The context passed to a gradient rule. The rule is called for one input at a time.
class Backward : public GraphBuilder {
 public:
  Backward(const Op& forward, size_t inputIndex, Tensors outputGradients)
      : GraphBuilder(forward.graph(), forward.name().empty() ? "" : forward.name() + "/gradient"),
        op(forward),
        index(inputIndex),
        x(forward.input(inputIndex)),
        y(forward.output()),
        dy(outputGradients[0]),
        gradients(std::move(outputGradients)) {}

  const Op& op;
  const size_t index;
  Tensor* const x;   ///< the input whose gradient is wanted
  Tensor* const y;   ///< the first output
  Tensor* const dy;  ///< the gradient of `y`
  /// The gradient of each output. Except for the first, it is null if the loss does not depend on that
  /// output.
  const Tensors gradients;

  /// The shape of a tensor, as a weight if it is static.
  Tensor* shapeOf(Tensor* tensor);
  Tensor* filledLike(Tensor* tensor, double value);
  Tensor* reshapedLike(Tensor* value, Tensor* like);
  /// Sums `value` over the axes along which something of `shape` was broadcast.
  Tensor* sumTo(Tensor* value, const Shape& shape);
  Tensor* unbroadcast(Tensor* value) { return sumTo(value, x->shape()); }
};

/// Returns the gradient of `x`. Throws InputError for a form of the operator that it cannot differentiate.
using Gradient = std::function<Tensor*(Backward&)>;

void registerGradient(const std::string& type, Gradient gradient);
/// Null if there is none.
const Gradient* findGradient(const std::string& type);

}  // namespace kiln
