// What a Resize does to each axis. Scales and sizes are worked out on the host in float32, as in onnxruntime.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

struct AxisResize {
  size_t axis = 0;
  Expr from;
  Expr to;
  Expr scaleBits;  ///< the bits of a float32
  /// 0 in the runs where the axis is only copied, and otherwise positive.
  Expr change = 1;
  // The part of the axis that tf_crop_and_resize keeps.
  Value cropStart{};
  Value cropEnd{};

  std::optional<float> constantScale() const;
};

/// Leaves out the axes that are always copied.
std::vector<AxisResize> readAxisResizes(OpBuilder& op, bool crops);

}  // namespace kiln::ops
