#include "kiln/pipeline/check.h"

#include <algorithm>
#include <cmath>

#include "kiln/codegen/compile.h"
#include "kiln/pipeline/seeded_sample.h"
#include "kiln/transforms/transforms.h"

namespace kiln {
namespace {

/// More than the formats cost real models. docs/precision.md has the figures.
double defaultTolerance(Precision precision) {
  switch (precision) {
    case Precision::Float16: return 0.02;
    case Precision::Int8Weight: return 0.15;
    case Precision::Float8Weight: return 0.3;
    case Precision::Int4Weight: return 0.6;
    default: return 1e-3;
  }
}

Strings namesOf(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace

Checker::Checker(const ConvertOptions& options, const vulkan::Target& target, const Ir& imported,
                 Executor execute, const Report& report)
    : options_(options),
      target_(target),
      execute_(std::move(execute)),
      tolerance_(options.check.tolerance.value_or(
          options.check.budget.value_or(defaultTolerance(options.compiler.precision.format)))) {
  const std::unique_ptr<Ir> wide = imported.clone();
  if (options.compiler.precision.format != Precision::Own)
    applyPrecision(*wide, {Precision::Float32, {}, {}});
  const Bundle reference = compile(*wide, Loop::Lacking, {});
  const Plan& plan = reference.plans[0];
  outputs_ = namesOf(plan.outputs);
  for (const std::string& folder : options.check.inputDirectories)
    inputs_.push_back(readTensorFolder(folder, "input", namesOf(plan.inputs)).arrays);
  if (inputs_.empty()) {
    inputs_.push_back(seededSample(plan, imported.getMainGraph(), {}));
    report(concat("checking on seeded inputs", describeSizes(sizesOf(plan, inputs_[0])),
                  "; --input_dir gives real ones"));
  }
  for (const std::string& folder : options.check.expectDirectories)
    expected_.push_back(readExpectedOutputs(folder, outputs_));
  if (expected_.empty()) expected_ = run(reference);
}

Bundle Checker::compile(const Ir& ir, Loop loop, const Strings& exposed) const {
  const std::unique_ptr<Ir> copy = ir.clone();
  for (const std::string& name : exposed) {
    Tensor* tensor = copy->getMainGraph().findTensor(name);
    if (tensor && !tensor->isOutput()) copy->getMainGraph().addOutput(tensor);
  }
  if (loop == Loop::Lacking) addMainLoop(*copy, options_.compiler.batchesPerStep);
  return vulkan::compileBundle(*copy, target_, options_.states);
}

std::vector<NamedArrays> Checker::run(const Bundle& bundle) const {
  // A transform may have made an input a weight.
  const Strings names = namesOf(bundle.plans[0].inputs);
  std::vector<NamedArrays> samples = inputs_;
  for (NamedArrays& sample : samples)
    std::erase_if(sample, [&](const auto& entry) { return std::ranges::count(names, entry.first) == 0; });
  return execute_(bundle, samples);
}

std::vector<NamedArrays> Checker::run(const Ir& ir, Loop loop, const Strings& exposed) const {
  return run(compile(ir, loop, exposed));
}

std::optional<Difference> Checker::differenceIn(const std::string& output,
                                                const std::vector<NamedArrays>& results) const {
  std::optional<Difference> worst;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!expected_[i].contains(output)) continue;
    if (!results[i].contains(output))
      return Difference{.error = HUGE_VAL, .fault = "it is no longer an output"};
    Difference difference = compare(results[i].at(output), expected_[i].at(output));
    // Only a lossy format may change a few integers, as by tipping an ArgMax.
    if (!isReal(expected_[i].at(output).type()) && difference.error > 0 &&
        !isLossy(options_.compiler.precision.format) && !options_.check.tolerance) {
      difference.error = std::max(difference.error, 1.0);
    }
    worst = worst.value_or(Difference());
    worst->include(difference);
  }
  return worst;
}

double Checker::errorOf(const Ir& ir, Loop loop) const {
  const std::vector<NamedArrays> results = run(ir, loop);
  double error = 0;
  for (const std::string& output : outputs_)
    error = std::max(error, differenceIn(output, results).value_or(Difference()).error);
  return error;
}

std::vector<OutputCheck> Checker::check(const Bundle& bundle, const Report& print) const {
  const std::vector<NamedArrays> results = run(bundle);
  std::vector<OutputCheck> checks;
  for (const std::string& output : outputs_) {
    const std::optional<Difference> difference = differenceIn(output, results);
    const bool isWithin = !difference || difference->error <= tolerance_;
    print(concat(output, ": ",
                 !difference ? "not checked, as nothing is expected of it"
                             : concat(isWithin ? "ok, " : "MISMATCH, ", *difference)));
    checks.push_back({output, difference, isWithin});
  }
  return checks;
}

}  // namespace kiln
