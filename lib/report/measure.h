// Times a model, for `kiln bench`, --run and reports.
#pragma once

#include "lib/report/json.h"
#include "lib/verify/runner.h"

namespace kiln {

/// What --run measured for one model.
struct TrialRun {
  Json timing;
  std::string target;  ///< The runtime chose this variant.
  SizeValues sizes;
  std::vector<double> stepTimes;  ///< They are measured only if the options keep a record.
};

/// Adds seeded values for the inputs that are missing, and returns all the sizes. `inform` is told of each
/// size that `given` lacks.
SizeValues addTimingInputs(const Plan& plan, SizeValues given, NamedArrays& inputs,
                           const MessageSink& inform);

/// Measures the latency, the time to the first result and the device memory. The runner must not have run
/// yet.
Json timeRuns(Runner& runner, const NamedArrays& inputs, int iterations, double loadingMilliseconds);
/// Returns the least time of each step over several runs.
std::vector<double> timeSteps(const Runner& runner, int iterations);
/// Whether the step is a dispatch that only runs with other sizes need.
bool isSkipped(const Step& step, const SizeValues& sizes);
/// Describes the work of each dispatch and copy that is not skipped, with its rates unless `times` is empty.
Json describeSteps(const Bundle& bundle, const Plan& plan, const SizeValues& sizes,
                   const std::vector<double>& times);

}  // namespace kiln
