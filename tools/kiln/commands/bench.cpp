#include <algorithm>

#include "lib/report/measure.h"

namespace kiln::tool {
namespace {

void printReport(const Json& report) {
  const auto time = [](const Json& value) { return withDecimals(value.get<double>(), 3) + " ms"; };
  const Json& latency = report["latency_ms"];
  printTable({{"device", report["device"]},
              {"latency", concat("min ", time(latency["min"]), ", median ", time(latency["median"]), ", p90 ",
                                 time(latency["p90"]))},
              {"first result", time(report["first_result_ms"])},
              {"device memory", byteCount(report["device_memory_bytes"])}});
  if (!report.contains("profile")) return;
  const auto rate = [](const Json& value) {
    return value.is_null() ? "-" : withDecimals(value.get<double>(), 1);
  };
  std::vector<Strings> rows{{"time", "GFLOP/s", "GB/s", "kernel", "schedule", "computes"}};
  for (const Json& step : report["profile"])
    rows.push_back({time(step["ms"]), rate(step["gflops"]), rate(step["gigabytes_per_second"]),
                    step["kernel"].dump(), step["schedule"], step["label"]});
  printLine("");
  printTable(rows);
}

}  // namespace

int benchCommand(const BenchArguments& arguments) {
  std::unique_ptr<Runner> runner;
  const double loading = timeInMilliseconds([&] { runner = std::make_unique<Runner>(arguments); });
  const Bundle bundle = readBundle(Buffer::ofFile(arguments.bundle));
  NamedArrays inputs = readInputs(arguments, runner->inputNames()).arrays;
  const Plan& plan = arguments.model.empty() ? bundle.plans[0]
                                             : *std::ranges::find(bundle.plans, arguments.model, &Plan::name);
  const SizeValues sizes = addRandomInputs(plan, arguments.inputShapes, inputs);
  Json report{{"device", describeDevice(arguments.device).name}, {"target", bundle.target}};
  report.update(timeRuns(*runner, inputs, arguments.iterations, loading));
  if (arguments.profile)
    report["profile"] = describeSteps(bundle, plan, sizes, timeSteps(*runner, plan, arguments.iterations));
  if (arguments.json) {
    printJson(report);
  } else {
    printReport(report);
  }
  return 0;
}

}  // namespace kiln::tool
