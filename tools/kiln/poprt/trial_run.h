// Implements --run.
#pragma once

#include "lib/compiler/options/options.h"
#include "lib/report/measure.h"

namespace kiln::tool {

/// Times one of the bundle's models on seeded inputs, and prints the figures under PopRT's labels.
TrialRun runOnSeededInputs(const Bundle& bundle, const Plan& plan, const CompileOptions& options);

}  // namespace kiln::tool
