#pragma once

#include "lib/lower/lower.h"

namespace kiln::codegen {

/// If the right operand of the kernel's contraction is constant, replaces it with a weight that is laid out
/// in the order in which a schedule reads it: panels of `width` along the lane axis, each contiguous over the
/// whole reduction. The last panel is filled with zeros. A low-precision weight stays so. At least
/// `run` steps of one column are adjacent.
void packWeights(const LoweredKernel& kernel, LoweredModel& model, int64_t width, int64_t run = 1);

/// Whether `packWeights` would lay the right operand out in panels.
bool canPack(const Contraction& contraction);
/// Whether the kernel would also have to decode each weight that it loads.
bool decodesWeights(const Contraction& contraction);

}  // namespace kiln::codegen
