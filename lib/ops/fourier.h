// The discrete Fourier transform, of any length.
#pragma once

#include "lib/ops/common.h"

namespace kiln::ops {

/// The signals are [batch, part, sample], with a real part and perhaps an imaginary one. Returns [batch, 2,
/// bin] for the first `bins`, each the sum of sample j times e^(2 pi i direction j bin / length). Signals
/// are cut to `length`, or padded with zeros.
const Stage& transformSignals(OpBuilder& op, const Stage& signals, const Expr& length, const Expr& bins,
                              int64_t direction);

}  // namespace kiln::ops
