// The sliding window that convolutions and pools share.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

/// Each list has an entry for each spatial axis.
struct Window {
  Shape kernel;
  Integers strides;
  Integers dilations;
  Shape padBefore;
  Shape padAfter;
  std::string autoPad;

  /// Reads strides, dilations, pads and auto_pad.
  Window(const Attributes& attributes, Shape kernelShape);

  size_t rank() const { return kernel.size(); }
  /// The distance from the first tap to just past the last.
  Expr span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// Shares out `total` as auto_pad says.
  void splitPadding(size_t axis, const Expr& total);
  /// Settles automatic padding, and returns how many places the window takes along each axis of `input`.
  Shape slide(OpBuilder& op, const Shape& input);
  /// The input position under a tap, which may be in the padding.
  Indices source(const Indices& place, const Indices& tap) const;
};

/// The window of an operator that is being differentiated, with its automatic padding settled.
Window forwardWindow(const Backward& b, Shape kernel);
/// Sends each place's gradient back through `weights` to the inputs under its window, which has `groups`
/// groups. The result has the spatial extents of the operator's first input.
Tensor* spreadBack(Backward& b, const Window& window, Tensor* gradient, const Source& weights,
                   int64_t groups);
/// The start of `tensor`, cut to the spatial extents of `like`.
Tensor* croppedLike(Backward& b, Tensor* tensor, Tensor* like);

}  // namespace kiln::ops
