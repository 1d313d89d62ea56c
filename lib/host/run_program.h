// Runs the stages and controls of one operator.
#pragma once

#include "kiln/ir/op_definition.h"
#include "lib/host/run_model.h"

namespace kiln::host {

/// Returns the outputs of `built`, whose inputs must all be constants. The controls set `sizes`.
std::vector<Array> runProgram(const Program& program, const OpBuilder& built, SizeValues& sizes, Run& run);

}  // namespace kiln::host
