#include "lib/report/measure.h"

#include <algorithm>
#include <cmath>

#include "lib/expr/size_names.h"
#include "lib/verify/seeded_sample.h"

namespace kiln {
namespace {

double quantile(std::vector<double> times, double fraction) {
  std::ranges::sort(times);
  return times[std::lround(fraction * static_cast<double>(times.size() - 1))];
}

/// Returns null if the amount depends on data.
Json amountOf(const Expr& amount, const SizeValues& sizes) {
  bool isKnown = amount != 0;
  forEachVariable(amount, [&](const Atom& size) { isKnown = isKnown && sizes.contains(size.name); });
  return isKnown ? Json(evaluate(amount, sizes)) : Json();
}

/// Returns the rate in billions per second.
Json rateOf(const Json& amount, double milliseconds) {
  return amount.is_null() || milliseconds <= 0 ? Json() : Json(amount.get<double>() / milliseconds / 1e6);
}

}  // namespace

SizeValues addTimingInputs(const Plan& plan, SizeValues given, NamedArrays& inputs,
                           const MessageSink& inform) {
  SizeValues sizes = chooseSizes(plan, SamplePurpose::Timing, given);
  for (const auto& [name, value] : sizes) {
    if (!valueByHint(given, name))
      inform(concat("taking ", hintOf(name), " as ", value, "; set it with --input_shape"));
    given.emplace(name, value);
  }
  addSeededInputs(plan, sizes, inputs);
  return sizes;
}

Json timeRuns(Runner& runner, const NamedArrays& inputs, int iterations, double loadingMilliseconds) {
  const auto timeOne = [&] {
    // The same inputs fit a cache only while it is empty. This fails, harmlessly, if no state grows.
    kiln_context_truncate_state(runner.context(), 0);
    return timeInMilliseconds([&] { runner.run(inputs); });
  };
  // Some drivers generate machine code at the first dispatch, so loading alone would flatter.
  const double firstResult = loadingMilliseconds + timeOne();
  std::vector<double> times(iterations);
  std::ranges::generate(times, timeOne);
  Json timing{
      {"iterations", iterations},
      {"latency_ms",
       {{"min", quantile(times, 0)}, {"median", quantile(times, 0.5)}, {"p90", quantile(times, 0.9)}}},
      {"first_result_ms", firstResult}};
  if (runner.context()) timing["device_memory_bytes"] = kiln_context_device_bytes(runner.context());
  return timing;
}

std::vector<double> timeSteps(const Runner& runner, int iterations) {
  std::vector<double> least = runner.profile();
  for (int i = 1; i < iterations; ++i) {
    std::ranges::transform(least, runner.profile(), least.begin(),
                           [](double a, double b) { return std::min(a, b); });
  }
  return least;
}

bool isSkipped(const Step& step, const SizeValues& sizes) {
  const auto isEmpty = [&](const Expr& count) { return amountOf(count, sizes) == 0; };
  return step.kind == Step::Kind::Dispatch && std::ranges::any_of(step.grid, isEmpty);
}

Json describeSteps(const Bundle& bundle, const Plan& plan, const SizeValues& sizes,
                   const std::vector<double>& times) {
  Json rows = Json::array();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.writes.empty() || isSkipped(step, sizes)) continue;
    const bool isCopy = step.kind == Step::Kind::Copy;
    Json row{{"label", step.label},
             {"kernel", isCopy ? Json() : Json(step.kernel)},
             {"schedule", isCopy ? "copy" : bundle.kernels[step.kernel].schedule},
             {"operations", amountOf(step.operations, sizes)},
             {"bytes", amountOf(step.traffic, sizes)}};
    if (!times.empty()) {
      row.update({{"ms", times[i]},
                  {"gflops", rateOf(row["operations"], times[i])},
                  {"gigabytes_per_second", rateOf(row["bytes"], times[i])}});
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace kiln
