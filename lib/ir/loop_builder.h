#pragma once

#include "kiln/ir/builder.h"

namespace kiln {

/// Builds the body of a Loop, and then the operator. Every `carry` must come before the first `capture`.
class LoopBuilder : public GraphBuilder {
 public:
  /// Either of `trips` and `condition` may be null.
  LoopBuilder(Graph& outer, const std::string& name, Tensor* trips, Tensor* condition,
              const std::string& bodyName = "");

  Graph& outer() const { return outer_; }
  Tensor* iteration() const { return graph().inputs()[0]; }
  /// The value that starts as `initial`. Its extents along `varyingAxes` may change.
  Tensor* carry(Tensor* initial, const Integers& varyingAxes = {});
  /// What stands for a tensor of the outer graph. A known one is copied, so that the body can use its value.
  Tensor* capture(Tensor* outer);
  /// `results` has the carried values and then those to stack. A null `condition` is true.
  Op* finish(Tensor* condition, const Tensors& results, Strings outputNames = {});

 private:
  Graph& outer_;
  OpSpec spec_;
  TensorMap captures_;
  int64_t capturedCount_ = 0;
};

}  // namespace kiln
