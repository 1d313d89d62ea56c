#include "lib/report/measure.h"

#include <algorithm>
#include <cmath>

#include "lib/expr/size_names.h"

namespace kiln::tool {
namespace {

double quantile(std::vector<double> times, double fraction) {
  std::ranges::sort(times);
  return times[std::lround(fraction * static_cast<double>(times.size() - 1))];
}

/// Null if it depends on data.
Json amountOf(const Expr& amount, const SizeValues& sizes) {
  bool isKnown = amount != 0;
  forEachVariable(amount, [&](const Atom& size) { isKnown = isKnown && sizes.contains(size.name); });
  return isKnown ? Json(evaluate(amount, sizes)) : Json();
}

/// Billions for each second.
Json rateOf(const Json& amount, double milliseconds) {
  return amount.is_null() || milliseconds <= 0 ? Json() : Json(amount.get<double>() / milliseconds / 1e6);
}

}  // namespace

SizeValues addRandomInputs(const Plan& plan, const Words& shapeWords, NamedArrays& inputs) {
  Strings names;
  for (const Port& port : plan.inputs) names.push_back(port.name);
  auto shapes = parseInputShapes(shapeWords);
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
      if (!size) continue;
      const std::optional<int64_t> given = valueByHint(sizes, size->name);
      if (!given) logInfo(concat("taking ", hintOf(size->name), " as 1; set it with --input_shape"));
      sizes[size->name] = given.value_or(1);
    }
  }
  addSeededInputs(plan, sizes, inputs);
  return sizes;
}

Json timeRuns(Runner& runner, const NamedArrays& inputs, int iterations, double loadingMilliseconds) {
  const auto timeOne = [&] { return timeInMilliseconds([&] { runner.run(inputs); }); };
  // Some drivers generate machine code at the first dispatch, so loading alone would flatter.
  const double firstResult = loadingMilliseconds + timeOne();
  std::vector<double> times(iterations);
  std::ranges::generate(times, timeOne);
  return {{"iterations", iterations},
          {"latency_ms",
           {{"min", quantile(times, 0)}, {"median", quantile(times, 0.5)}, {"p90", quantile(times, 0.9)}}},
          {"first_result_ms", firstResult},
          {"device_memory_bytes", kiln_context_device_bytes(runner.context())}};
}

std::vector<double> timeSteps(const Runner& runner, const Plan& plan, int iterations) {
  std::vector<double> least(plan.steps.size(), HUGE_VAL);
  for (int i = 0; i < iterations; ++i) {
    std::ranges::transform(least, runner.profile(least.size()), least.begin(),
                           [](double a, double b) { return std::min(a, b); });
  }
  return least;
}

Json describeSteps(const Bundle& bundle, const Plan& plan, const SizeValues& sizes,
                   const std::vector<double>& times) {
  Json rows = Json::array();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.writes.empty()) continue;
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

}  // namespace kiln::tool
