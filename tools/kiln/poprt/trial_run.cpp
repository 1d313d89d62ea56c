#include "tools/kiln/poprt/trial_run.h"

#include "lib/support/numbers.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

/// Takes the batch size from the first input that has the batch's axis.
int64_t batchSizeOf(const Plan& plan, const NamedArrays& inputs, const CompileOptions& options) {
  if (options.import.batchSize) return *options.import.batchSize;
  const size_t axis = options.batchesPerStep > 1 ? 1 : 0;
  for (const Port& port : plan.inputs) {
    if (inputs.contains(port.name) && axis < port.shape.size()) return inputs.at(port.name).shape()[axis];
  }
  return 1;
}

}  // namespace

TrialRun runOnSeededInputs(const Bundle& bundle, const Plan& plan, const CompileOptions& options) {
  constexpr int iterations = 10;
  std::optional<Runner> runner;
  const double loading = timeInMilliseconds([&] { runner.emplace(bundle, options.device, plan.name); });
  NamedArrays inputs;
  TrialRun run;
  run.target = runner->target();
  run.sizes = addTimingInputs(plan, {}, inputs, logInfo);
  run.timing = {{"device", describeDevice(options.device).name}};
  run.timing.update(timeRuns(*runner, inputs, iterations, loading));
  if (options.keepsRecord) run.stepTimes = timeSteps(*runner, 3);

  const int64_t batch = batchSizeOf(plan, inputs, options);
  const double latency = run.timing["latency_ms"]["median"];
  const double samples = static_cast<double>(batch) * static_cast<double>(options.batchesPerStep);
  if (bundle.plans.size() > 1) printLine("Model: ", plan.name);
  printLine("Bs: ", batch, "\nLatency: ", withDecimals(latency, 2),
            "ms\nTput: ", withDecimals(samples * 1000 / latency, 2));
  return run;
}

}  // namespace kiln::tool
