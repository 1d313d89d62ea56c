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
  /// Adds a loop-carried value that starts as `initial`. Its dimensions along `varyingAxes` may change.
  Tensor* carry(Tensor* initial, const Integers& varyingAxes = {});
  /// Makes an outer tensor available in the body. A constant is copied in, so that its value stays known.
  Tensor* capture(Tensor* outer);
  /// Adds the Loop op. `results` lists the carried values and then the scan outputs, which are stacked over
  /// the iterations. A null `condition` means true.
  Op* finish(Tensor* condition, const Tensors& results, Strings outputNames = {});

 private:
  Graph& outer_;
  OpSpec spec_;
  TensorMap captures_;
  int64_t capturedCount_ = 0;
};

}  // namespace kiln
