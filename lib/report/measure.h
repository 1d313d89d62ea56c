// Timing a model, for `kiln bench`, --run and reports.
#pragma once

#include "lib/report/json.h"
#include "lib/verify/runner.h"

namespace kiln::tool {

/// A size takes its value from `shapeWords` or a given input, and is otherwise 1. Returns them.
SizeValues addRandomInputs(const Plan& plan, const Words& shapeWords, NamedArrays& inputs);

/// The latency, the time to the first result and the device memory, of a runner that has not run yet.
Json timeRuns(Runner& runner, const NamedArrays& inputs, int iterations, double loadingMilliseconds);
/// The least time of each step over several runs.
std::vector<double> timeSteps(const Runner& runner, const Plan& plan, int iterations);
/// The work of each dispatch and copy, with its rates unless `times` is empty.
Json describeSteps(const Bundle& bundle, const Plan& plan, const SizeValues& sizes,
                   const std::vector<double>& times);

}  // namespace kiln::tool
