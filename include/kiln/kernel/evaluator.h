// Runs the kernel IR on the host, for constant folding and weight packing.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln {

/// Computes the stage as a row-major array. It and every stage that it loads must have a static shape and
/// must not depend on an input.
Array evaluateStage(const Stage& stage);

/// Estimates how many elements evaluating every stage would visit, or nullopt if the host cannot evaluate it.
std::optional<double> countWork(const Program& program);

}  // namespace kiln
