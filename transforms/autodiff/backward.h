// Reverse-mode differentiation into ordinary operators.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// This runs in two steps, so that the forward graph can be simplified in between.
class BackwardPass {
 public:
  /// Protects the loss and the variables from simplification. A variable that is a weight becomes an input
  /// with that default, so that a caller can update it. With no variables, every float weight is one. Throws
  /// UsageError for a name that is unknown or cannot have a gradient.
  BackwardPass(Ir& ir, std::string loss, Strings variables);

  /// Appends an output `Gradient___NAME` for each variable: the gradient of the sum of the loss's elements.
  /// Throws InputError, naming the operator, if one on the way has no gradient.
  void appendGradients();

 private:
  Tensor* find(const std::string& name, const char* flag) const;
  void shield(Tensor* tensor);

  Ir& ir_;
  std::string loss_;
  Strings variables_;
  Strings temporaryOutputs_;
  Strings temporaryInputs_;
};

}  // namespace kiln
