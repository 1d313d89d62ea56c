// Runs the kernel IR on the host, for constant folding and weight packing.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln {

/// The stage, and all that it loads, must be static and free of inputs. The result is row-major.
Array evaluateStage(const Stage& stage);

/// Roughly how many elements evaluating every stage would visit; nothing if the host cannot do it.
std::optional<double> countWork(const Program& program);

}  // namespace kiln
