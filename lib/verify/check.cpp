#include "lib/verify/check.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "lib/codegen/compile.h"
#include "lib/host/run_model.h"
#include "lib/verify/seeded_sample.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

/// In operations of a matmul. It is about a minute on one core.
constexpr double usualHostWork = 3e11;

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

/// The operations of one run, with each loop counted once and each size that comes from data as 1.
double estimateWork(const Plan& plan, SizeValues sizes) {
  double work = 0;
  for (const Step& step : plan.steps) {
    forEachVariable(step.operations, [&](const Atom& size) { sizes.emplace(size.name, 1); });
    work += static_cast<double>(evaluate(step.operations, sizes));
  }
  return work;
}

/// Enough for a run that is like one which took `work`. A loop that its new inputs never end is stopped.
double roomForRepeat(double work) { return 4 * work + 1e9; }

bool isFinite(const Array& array) {
  for (int64_t i = 0; i < array.size(); ++i) {
    if (!std::isfinite(array.realAt(i))) return false;
  }
  return true;
}

}  // namespace

Checker::Checker(const ConvertOptions& options, const Target& target, const Ir& imported, Executor execute,
                 const Report& report, const Report& warn)
    : options_(options),
      target_(target),
      execute_(std::move(execute)),
      tolerance_(options.check.tolerance.value_or(
          options.check.budget.value_or(defaultTolerance(options.compiler.precision.format)))),
      reference_(imported.clone()) {
  if (options.compiler.precision.format != Precision::Own)
    applyPrecision(*reference_, {Precision::Float32, {}, {}});
  const Bundle compiled = compile(*reference_, Loop::Lacking, {});
  plan_ = compiled.plans[0];
  outputs_ = namesOf(plan_.outputs);
  makeSamples(report);
  addMainLoop(*reference_, options.compiler.batchesPerStep);
  if (hasUsersOutputs()) return;

  const std::string obstacle = options.check.place == CheckPlace::Device ? "" : expectFromHost(warn);
  expectFromDevice(compiled);
  if (!obstacle.empty()) {
    const auto count = std::ranges::count_if(samples_, [](const Sample& sample) { return !sample.work; });
    warn(concat("--check computes its reference on the device for ", count, " of ", samples_.size(),
                " samples, where a fault of a kernel or of the driver can hide, because ", obstacle));
  }
  for (const auto& [output, values] : samples_[0].expected) scales_[output] = scaleOf(values);
  for (Sample& sample : samples_) {
    if (sample.isEdge)
      std::erase_if(sample.expected, [](const auto& entry) { return !isFinite(entry.second); });
  }
}

void Checker::makeSamples(const Report& report) {
  const CheckOptions& check = options_.check;
  for (const std::string& folder : check.inputDirectories)
    samples_.push_back({readTensorFolder(folder, "input", namesOf(plan_.inputs)).arrays});
  for (size_t i = 0; i < check.expectDirectories.size(); ++i)
    samples_[i].expected = readExpectedOutputs(check.expectDirectories[i], outputs_);
  if (!samples_.empty()) return;
  const NamedArrays seeded = seededSample(plan_, reference_->getMainGraph(), {});
  samples_.push_back({seeded});
  for (NamedArrays& inputs : edgeSamples(seeded)) samples_.push_back({std::move(inputs), true});
  report(concat("checking on seeded inputs", describeSizes(sizesOf(plan_, seeded)),
                "; --input_dir gives real ones"));
}

double Checker::mostHostWork() const {
  return options_.check.place == CheckPlace::Host ? HUGE_VAL : usualHostWork;
}

NamedArrays Checker::withFreshState(const NamedArrays& inputs) const {
  SizeValues sizes = sizesOf(plan_, inputs);
  NamedArrays all = inputs;
  for (const State& state : plan_.states) {
    for (const Expr& extent : state.shape)
      forEachVariable(extent, [&](const Atom& size) { sizes.emplace(size.name, 0); });
    const Integers shape = evaluate(reference_->getMainGraph().findTensor(state.name)->shape(), sizes);
    all.emplace(state.name, Array(state.type, shape, Buffer(std::string(countBytes(state.type, shape), 0))));
  }
  return all;
}

std::string Checker::expectFromHost(const Report& warn) {
  const char* const tooLong = "the host would take too long; --check_on host uses it all the same";
  const bool mustUseHost = options_.check.place == CheckPlace::Host;
  std::vector<double> estimates;
  for (const Sample& sample : samples_) {
    estimates.push_back(estimateWork(plan_, sizesOf(plan_, sample.inputs)) *
                        static_cast<double>(options_.compiler.batchesPerStep));
  }
  if (mustUseHost && std::reduce(estimates.begin(), estimates.end()) > usualHostWork)
    warn("the host will take minutes or more to compute the reference; --check_on device is quicker");

  double room = mostHostWork();
  for (size_t i = 0; i < samples_.size(); ++i) {
    Sample& sample = samples_[i];
    if ((sample.isEdge ? *samples_[0].work : estimates[i]) > room) return tooLong;
    host::Run run{.mostWork = sample.isEdge ? roomForRepeat(*samples_[0].work) : room};
    try {
      sample.expected = host::runModel(*reference_, withFreshState(sample.inputs), {}, run);
      sample.work = run.work;
    } catch (const Error& error) {
      if (mustUseHost && !sample.isEdge) throw error.within("--check_on host");
      if (!sample.isEdge) return run.work > room ? tooLong : concat("the host cannot run it: ", error.what());
      sample.inputs.clear();
    }
    room -= run.work;
  }
  return "";
}

void Checker::expectFromDevice(const Bundle& reference) {
  // Where data decides sizes or loops, zeros may be an error or never end, and only the host can be stopped.
  const bool followsData = std::ranges::count(plan_.steps, Step::Kind::Read, &Step::kind) > 0;
  std::erase_if(samples_, [&](const Sample& sample) {
    return sample.isEdge && !sample.work && (followsData || sample.inputs.empty());
  });
  std::vector<NamedArrays> inputs;
  for (const Sample& sample : samples_) {
    if (!sample.work) inputs.push_back(sample.inputs);
  }
  if (inputs.empty()) return;
  const std::vector<NamedArrays> results = execute_(reference, inputs);
  auto result = results.begin();
  for (Sample& sample : samples_) {
    if (!sample.work) sample.expected = *result++;
  }
}

Bundle Checker::compile(const Ir& ir, Loop loop, const Strings& exposed) const {
  const std::unique_ptr<Ir> copy = ir.clone();
  for (const std::string& name : exposed) {
    Tensor* tensor = copy->getMainGraph().findTensor(name);
    if (tensor && !tensor->isOutput()) copy->getMainGraph().addOutput(tensor);
  }
  if (loop == Loop::Lacking) addMainLoop(*copy, options_.compiler.batchesPerStep);
  return compileBundle(*copy, target_, options_.states);
}

std::vector<NamedArrays> Checker::run(const Bundle& bundle) const {
  // A transform may have made an input a weight.
  const Strings names = namesOf(bundle.plans[0].inputs);
  std::vector<NamedArrays> inputs;
  for (const Sample& sample : samples_) {
    std::erase_if(inputs.emplace_back(sample.inputs),
                  [&](const auto& entry) { return std::ranges::count(names, entry.first) == 0; });
  }
  return execute_(bundle, inputs);
}

std::vector<NamedArrays> Checker::run(const Ir& ir, Loop loop, const Strings& exposed) const {
  return run(compile(ir, loop, exposed));
}

std::optional<std::vector<NamedArrays>> Checker::runOnHost(const Ir& ir, const Strings& exposed) const {
  if (options_.check.place == CheckPlace::Device) return std::nullopt;
  host::Run run{.mostWork = 2 * mostHostWork()};
  std::vector<NamedArrays> results;
  try {
    for (const Sample& sample : samples_) {
      if (!sample.work && !hasUsersOutputs()) return std::nullopt;
      results.push_back(host::runModel(ir, withFreshState(sample.inputs), exposed, run));
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return results;
}

double Checker::noiseIn(const Sample& sample, const std::string& output) const {
  if (!sample.work) return 0;
  if (sample.noise) return sample.noise->at(output);
  std::map<std::string, double>& noise = sample.noise.emplace();
  for (const int jitter : {1, -1}) {
    host::Run run{.mostWork = roomForRepeat(*sample.work), .jitter = jitter};
    try {
      const NamedArrays moved = host::runModel(*reference_, withFreshState(sample.inputs), {}, run);
      for (const auto& [name, values] : sample.expected)
        noise[name] = std::max(noise[name], compare(moved.at(name), values).error);
    } catch (const Error&) {
      for (const auto& [name, values] : sample.expected) noise[name] = HUGE_VAL;
    }
  }
  return noise.at(output);
}

std::optional<Difference> Checker::differenceIn(const Sample& sample, const std::string& output,
                                                const NamedArrays& results) const {
  if (!sample.expected.contains(output)) return std::nullopt;
  if (!results.contains(output)) return Difference::ofFault("it is no longer an output");
  const Array& expected = sample.expected.at(output);
  const CheckOptions& check = options_.check;
  const bool isLossyFormat = isLossy(options_.compiler.precision.format);
  // Zeros may leave an output with nothing but rounding errors, which say nothing of its scale.
  Difference difference = compare(results.at(output), expected, sample.isEdge ? scales_.at(output) : 0);
  // The tolerances of the lossy formats are for usual data, so there an edge has only to stay finite.
  if (sample.isEdge && isLossyFormat && difference.fault.empty()) return std::nullopt;
  // Only a lossy format may change a few integers, as by tipping an ArgMax.
  const bool mustBeEqual = !isReal(expected.type()) && !isLossyFormat && !check.tolerance;
  if (difference.error <= (mustBeEqual ? 0 : tolerance_)) return difference;

  // A right device sums in another order than the host, and a model may magnify that past any fixed
  // tolerance.
  constexpr double margin = 4;
  if (sample.isEdge && margin * noiseIn(sample, output) >= difference.error) return std::nullopt;
  if (!check.tolerance && difference.fault.empty()) {
    const double noise = noiseIn(sample, output);
    if (std::isfinite(noise) && margin * noise >= difference.error) difference.noise = noise;
  }
  if (mustBeEqual && difference.noise == 0) difference.error = std::max(difference.error, 1.0);
  return difference;
}

double Checker::errorIn(const std::vector<NamedArrays>& results) const {
  double error = 0;
  for (size_t i = 0; i < samples_.size(); ++i) {
    for (const std::string& output : outputs_) {
      const Difference difference = differenceIn(samples_[i], output, results[i]).value_or(Difference());
      if (difference.noise == 0) error = std::max(error, difference.error);
    }
  }
  return error;
}

std::vector<OutputCheck> Checker::check(const Bundle& bundle, const Report& print) {
  const std::vector<NamedArrays> results = run(bundle);
  std::vector<OutputCheck> checks;
  std::set<size_t> failing;
  for (const std::string& output : outputs_) {
    OutputCheck& result = checks.emplace_back(output);
    for (size_t i = 0; i < samples_.size(); ++i) {
      const std::optional<Difference> difference = differenceIn(samples_[i], output, results[i]);
      if (!difference) continue;
      result.difference = result.difference.value_or(Difference());
      result.difference->include(*difference);
      if (difference->error <= tolerance_ || difference->noise > 0) continue;
      result.passes = false;
      failing.insert(i);
    }
    print(concat(output, ": ",
                 !result.difference ? "not checked, as nothing is expected of it"
                                    : concat(result.passes ? "ok, " : "MISMATCH, ", *result.difference)));
  }
  if (failing.empty()) return checks;
  std::vector<Sample> kept;
  for (const size_t i : failing) kept.push_back(std::move(samples_[i]));
  samples_ = std::move(kept);
  return checks;
}

}  // namespace kiln
