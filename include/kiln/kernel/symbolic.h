// Runs the kernel IR on expressions instead of numbers. This is how sizes are followed through Shape, Gather,
// Concat, arithmetic and every other operator, none of which needs a rule of its own for it.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln {

/// The elements of a small integer, bool or float32 stage as expressions of sizes, or nullopt if they depend
/// on anything else. Floats are given as bit patterns.
std::optional<std::vector<Expr>> evaluateSymbolically(const Stage& stage);
/// One element of a stage of any size, if that takes under `mostSteps` operations. The position may be given
/// in terms of sizes.
std::optional<Expr> evaluateSymbolically(const Stage& stage, const Indices& position, int64_t mostSteps);

}  // namespace kiln
