#include <algorithm>

#include "lib/compiler/options/options.h"
#include "lib/config/assignments.h"
#include "lib/report/describe.h"
#include "lib/report/measure.h"
#include "lib/support/numbers.h"
#include "lib/verify/seeded_sample.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

/// Returns the sizes that --input_shape and the given inputs set.
SizeValues givenSizes(const Plan& plan, const Words& shapeWords, const NamedArrays& inputs) {
  SizeValues sizes = sizesOf(plan, inputs);
  for (const auto& [name, shape] : parseInputShapes(regroupAssignments(shapeWords))) {
    const auto port = std::ranges::find(plan.inputs, name, &Port::name);
    if (port == plan.inputs.end()) {
      throw UsageError("--input_shape: the model has no input ", quote(name), ". ",
                       suggestName(name, namesOf(plan.inputs)));
    }
    if (inputs.contains(name)) continue;
    bool fits = shape.size() == port->shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const auto* value = std::get_if<int64_t>(&shape[axis]);
      const Atom* size = port->shape[axis].asAtom();
      if (value && size) sizes[size->name] = *value;
      fits = !value || size || port->shape[axis] == *value;
    }
    if (!fits) throw UsageError("--input_shape does not fit ", quote(name), ", which is ", port->shape);
  }
  return sizes;
}

/// The parameters of a kernel or a graph that may be seeded, as a plan's inputs. An integer value may be a
/// count that decides the time, so the user must give it.
Plan seededPartOf(const Signature& signature) {
  Plan plan;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.passing != Passing::Value || isReal(parameter.type))
      plan.inputs.push_back({parameter.name, parameter.type, parameter.shape});
  }
  return plan;
}

void printReport(const Json& report) {
  const auto time = [](const Json& value) { return withDecimals(value.get<double>(), 3) + " ms"; };
  const Json& latency = report["latency_ms"];
  std::vector<Strings> summary{{"device", report["device"]},
                               {"latency", concat("min ", time(latency["min"]), ", median ",
                                                  time(latency["median"]), ", p90 ", time(latency["p90"]))},
                               {"first result", time(report["first_result_ms"])}};
  if (report.contains("device_memory_bytes"))
    summary.push_back({"device memory", describeBytes(report["device_memory_bytes"])});
  printTable(summary);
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
  const size_t device = deviceForBundle(arguments.bundle, arguments.device);
  logInfo(deviceNotice(device));
  std::optional<Runner> runner;
  const double loading =
      timeInMilliseconds([&] { runner.emplace(arguments.bundle, device, arguments.function); });
  const Signature& signature = runner->signature();
  const bool isModel = signature.kind == FunctionKind::Model;
  if (arguments.profile && !isModel)
    throw UsageError("--profile is for models, and ", quote(signature.name), " is a ", signature.kind,
                     "; leave it out");
  const Bundle bundle = readVariantFor(Buffer::ofFile(arguments.bundle), runner->target());
  NamedArrays inputs = readInputs(arguments, signature).arrays;
  const Plan plan =
      isModel ? *std::ranges::find(bundle.plans, signature.name, &Plan::name) : seededPartOf(signature);
  SizeValues given = givenSizes(plan, arguments.inputShapes, inputs);
  if (!isModel) given.merge(sizesOfArguments(signature, inputs));
  const SizeValues sizes = withEmptyStates(plan, addTimingInputs(plan, given, inputs, logInfo));
  Json report{{"device", describeDevice(device).name}, {"target", bundle.target}};
  report.update(timeRuns(*runner, inputs, arguments.iterations, loading));
  if (arguments.profile)
    report["profile"] = describeSteps(bundle, plan, sizes, timeSteps(*runner, arguments.iterations));
  if (arguments.json) {
    printLine(toText(report));
  } else {
    printReport(report);
  }
  return 0;
}

}  // namespace kiln::tool
