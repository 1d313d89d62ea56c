// Matmuls and convolutions are most of a model's work, and the general evaluator is slow at them.
#pragma once

#include "kiln/kernel/program.h"
#include "lib/host/run_model.h"

namespace kiln::host {

/// If the static stage has a float32 sum of products whose operands are each used many times, computes it
/// into a constant of `constants`, and has the stage load that instead.
void computeMatmul(Stage& stage, Program& constants, Run& run);

}  // namespace kiln::host
