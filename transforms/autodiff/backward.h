// Reverse-mode differentiation into ordinary operators.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// Comes in two halves, with the forward graph simplified in between.
class BackwardPass {
 public:
  /// Shields the loss and the variables from simplification. A weight among them becomes an input that has it
  /// as the default, so that a caller can give its next value. With no variables, takes every real weight.
  /// Throws UsageError for a name that does not fit.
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
