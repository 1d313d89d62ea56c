#include <algorithm>
#include <cmath>

#include "kiln/bundle/bundle.h"
#include "kiln/pipeline/options.h"
#include "kiln/tool/json.h"
#include "kiln/tool/runner.h"

namespace kiln::tool {
namespace {

double quantile(std::vector<double> times, double fraction) {
  std::ranges::sort(times);
  return times[std::lround(fraction * static_cast<double>(times.size() - 1))];
}

/// A size takes its value from `--input_shape` or a given input, and is otherwise 1. Returns them.
SizeValues addRandomInputs(const Plan& plan, const BenchArguments& arguments, NamedArrays& inputs) {
  Strings names;
  for (const Port& port : plan.inputs) names.push_back(port.name);
  auto shapes = parseInputShapes(arguments.inputShapes);
  for (const auto& [name, array] : inputs) shapes[name] = {array.shape().begin(), array.shape().end()};
  SizeValues sizes;
  for (const auto& [name, extents] : shapes) {
    const auto port = std::ranges::find(plan.inputs, name, &Port::name);
    if (port == plan.inputs.end())
      throw UsageError("--input_shape: the model has no input ", quote(name), ". ", suggestName(name, names));
    if (inputs.contains(name) && extents.size() != port->shape.size()) continue;  // the runtime says so
    const auto mismatch = [&] {
      return UsageError("--input_shape does not fit ", quote(name), ", which is ", port->shape);
    };
    if (extents.size() != port->shape.size()) throw mismatch();
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const auto* extent = std::get_if<int64_t>(&extents[axis]);
      const Atom* size = port->shape[axis].asAtom();
      if (extent && size) sizes[size->name] = *extent;
      if (extent && !size && port->shape[axis] != *extent && !inputs.contains(name)) throw mismatch();
    }
  }
  for (const Port& port : plan.inputs) {
    if (inputs.contains(port.name) || port.defaultWeight) continue;
    for (const Expr& extent : port.shape) {
      const Atom* size = extent.asAtom();
      if (size && sizes.emplace(size->name, 1).second)
        logInfo(concat("taking ", size->name, " as 1; set it with --input_shape"));
    }
  }
  addSeededInputs(plan, sizes, inputs);
  return sizes;
}

/// Billions for each second, or null if the amount depends on data.
Json rateOf(const Expr& amount, const SizeValues& sizes, double milliseconds) {
  bool isKnown = amount != 0 && milliseconds > 0;
  forEachVariable(amount, [&](const Atom& size) { isKnown = isKnown && sizes.contains(size.name); });
  return isKnown ? Json(static_cast<double>(evaluate(amount, sizes)) / milliseconds / 1e6) : Json();
}

/// The least time of each step over several runs.
Json profileSteps(const Runner& runner, const Bundle& bundle, const Plan& plan, const SizeValues& sizes,
                  int iterations) {
  const std::vector<Step>& steps = plan.steps;
  std::vector<double> least(steps.size(), HUGE_VAL);
  for (int i = 0; i < iterations; ++i) {
    std::ranges::transform(least, runner.profile(steps.size()), least.begin(),
                           [](double a, double b) { return std::min(a, b); });
  }
  Json rows = Json::array();
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].writes.empty()) continue;
    const bool isCopy = steps[i].kind == Step::Kind::Copy;
    rows.push_back({{"label", steps[i].label},
                    {"kernel", isCopy ? Json() : Json(steps[i].kernel)},
                    {"schedule", isCopy ? "copy" : bundle.kernels[steps[i].kernel].schedule},
                    {"ms", least[i]},
                    {"gflops", rateOf(steps[i].operations, sizes, least[i])},
                    {"gigabytes_per_second", rateOf(steps[i].traffic, sizes, least[i])}});
  }
  return rows;
}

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
  double firstResult = timeInMilliseconds([&] { runner = std::make_unique<Runner>(arguments); });
  const Bundle bundle = readBundle(Buffer::ofFile(arguments.bundle));
  NamedArrays inputs = readInputs(arguments, runner->inputNames()).arrays;
  const Plan& plan = arguments.model.empty() ? bundle.plans[0]
                                             : *std::ranges::find(bundle.plans, arguments.model, &Plan::name);
  const SizeValues sizes = addRandomInputs(plan, arguments, inputs);

  // Some drivers generate machine code at the first dispatch, so loading alone would flatter.
  firstResult += timeInMilliseconds([&] { runner->run(inputs); });
  std::vector<double> times(arguments.iterations);
  for (double& time : times) time = timeInMilliseconds([&] { runner->run(inputs); });

  Json report{
      {"device", describeDevice(arguments.device).name},
      {"target", bundle.target},
      {"iterations", arguments.iterations},
      {"latency_ms",
       {{"min", quantile(times, 0)}, {"median", quantile(times, 0.5)}, {"p90", quantile(times, 0.9)}}},
      {"first_result_ms", firstResult},
      {"device_memory_bytes", kiln_context_device_bytes(runner->context())}};
  if (arguments.profile) report["profile"] = profileSteps(*runner, bundle, plan, sizes, arguments.iterations);
  if (arguments.json) {
    printJson(report);
  } else {
    printReport(report);
  }
  return 0;
}

}  // namespace kiln::tool
