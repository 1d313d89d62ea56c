// The sliding window that convolutions and pools share.
#pragma once

#include "kiln/ops/common.h"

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
  Window(const OpBuilder& op, Shape kernelShape);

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

}  // namespace kiln::ops
