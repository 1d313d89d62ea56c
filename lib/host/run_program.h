// Runs the stages and controls of one operator.
#pragma once

#include "kiln/host/run_model.h"
#include "kiln/ir/op_definition.h"

namespace kiln::host {

/// Returns the outputs of `built`, whose inputs must all be constants. The controls set `sizes`.
std::vector<Array> runProgram(const Program& program, const OpBuilder& built, SizeValues& sizes, Run& run);

}  // namespace kiln::host
