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

/// The host does about this many matmul operations in a minute on one core.
constexpr double usualHostWork = 3e11;

/// Each is above the error that its format causes in published models. docs/reference/precision.md has the
/// figures.
double defaultTolerance(Precision precision) {
  switch (precision) {
    case Precision::Float16: return 0.02;
    case Precision::Int8Weight: return 0.15;
    case Precision::Float8Weight: return 0.3;
    case Precision::Int4Weight: return 0.6;
    default: return 1e-3;
  }
}

/// Counts the operations of one run, taking each loop to run once and each data-dependent dimension as 1.
double estimateWork(const Plan& plan, SizeValues sizes) {
  double work = 0;
  for (const Step& step : plan.steps) {
    forEachVariable(step.operations, [&](const Atom& size) { sizes.emplace(size.name, 1); });
    work += static_cast<double>(evaluate(step.operations, sizes));
  }
  return work;
}

/// Bounds a run that should be like one that took `work`, in case its other inputs make a loop endless.
double roomForRepeat(double work) { return 4 * work + 1e9; }

bool isFinite(const Array& array) {
  for (int64_t i = 0; i < array.size(); ++i) {
    if (!std::isfinite(array.realAt(i))) return false;
  }
  return true;
}

}  // namespace

Checker::Checker(const CheckOptions& options, const BuildSettings& build, const Ir& imported,
                 const Listener& listener)
    : options_(options),
      build_(build),
      tolerance_(options.tolerance.value_or(options.budget.value_or(defaultTolerance(build.precision)))),
      reference_(imported.clone()) {
  checkStateNames(imported.getMainGraph(), build.states);
  if (build.precision != Precision::Own) applyPrecision(*reference_, {Precision::Float32, {}, {}});
  addMainLoop(*reference_, build.batchesPerStep);
  for (const Tensor* output : reference_->getMainGraph().outputs()) {
    if (std::ranges::count(build.states, output->name(), &StatePair::output) == 0)
      outputs_.push_back(output->name());
  }
  makeSamples(imported.getMainGraph(), listener.inform);
  if (hasUsersOutputs()) return;

  const std::string obstacle = options.place == CheckPlace::Device ? "" : expectFromHost(listener.warn);
  expectFromDevice();
  referenceBundle_->weights.clear();  // Only its plan is needed from here on.
  if (!obstacle.empty()) {
    const auto count = std::ranges::count_if(samples_, [](const Sample& sample) { return !sample.work; });
    listener.warn(concat("--check computes its reference on the device for ", count, " of ", samples_.size(),
                         " samples, where a fault of a kernel or of the driver can hide, because ",
                         obstacle));
  }
  for (const auto& [output, values] : samples_[0].expected) scales_[output] = scaleOf(values);
  for (Sample& sample : samples_) {
    if (sample.isEdge)
      std::erase_if(sample.expected, [](const auto& entry) { return !isFinite(entry.second); });
  }
}

const Bundle& Checker::referenceBundle() const {
  if (referenceBundle_) return *referenceBundle_;
  // The reference must not share the approximations that it is there to measure.
  Target exact = build_.target;
  exact.usesWinograd = false;
  exact.hasHalfPartials = false;
  exact.tuning.clear();
  return referenceBundle_.emplace(compileBundle(*reference_, exact, build_.states));
}

void Checker::makeSamples(const Graph& imported, const MessageSink& inform) {
  Parameters ports;
  for (const Tensor* input : imported.inputs()) {
    if (std::ranges::count(build_.states, input->name(), &StatePair::input) == 0)
      ports.push_back(
          {input->name(), input->type(), input->shape(), Passing::Either, input->defaultValue().has_value()});
  }
  for (NamedArrays& inputs : readSamples(options_.inputDirectories, ports, inform))
    samples_.push_back({std::move(inputs)});
  if (hasUsersOutputs() && samples_.size() != options_.expectDirectories.size())
    throw UsageError("--input_dir has ", samples_.size(), " samples and --expect_dir ",
                     options_.expectDirectories.size(), "; name each sample, in the same order");
  for (size_t i = 0; i < options_.expectDirectories.size(); ++i)
    samples_[i].expected = readExpectedOutputs(options_.expectDirectories[i], outputs_);
  if (!samples_.empty()) return;
  const NamedArrays seeded = seededSample(plan(), imported, SamplePurpose::Checking);
  samples_.push_back({seeded});
  for (NamedArrays& inputs : edgeSamples(seeded)) samples_.push_back({std::move(inputs), true});
  inform(concat("checking on seeded inputs", describeSizes(sizesOf(plan(), seeded)),
                "; --input_dir gives real ones"));
}

double Checker::mostHostWork() const { return options_.place == CheckPlace::Host ? HUGE_VAL : usualHostWork; }

NamedArrays Checker::withFreshState(const NamedArrays& inputs) const {
  if (build_.states.empty()) return inputs;
  SizeValues sizes = sizesOf(plan(), inputs);
  NamedArrays all = inputs;
  for (const State& state : plan().states) {
    for (const Expr& dimension : state.shape)
      forEachVariable(dimension, [&](const Atom& size) { sizes.emplace(size.name, 0); });
    const Tensor& input = *reference_->getMainGraph().findTensor(state.name);
    const Integers shape = evaluate(input.shape(), sizes);
    all.emplace(state.name,
                Array(input.type(), shape, Buffer(std::string(countBytes(input.type(), shape), 0))));
  }
  return all;
}

std::string Checker::expectFromHost(const MessageSink& warn) {
  const char* const tooLong = "the host would take too long; --check_on host uses it all the same";
  const bool mustUseHost = options_.place == CheckPlace::Host;
  std::vector<double> estimates;
  for (const Sample& sample : samples_) {
    estimates.push_back(estimateWork(plan(), sizesOf(plan(), sample.inputs)) *
                        static_cast<double>(build_.batchesPerStep));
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

void Checker::expectFromDevice() {
  // Where data decides sizes or loops, zeros may be an error or never end, and only the host can be stopped.
  const bool followsData = std::ranges::count(plan().steps, Step::Kind::Read, &Step::kind) > 0;
  std::erase_if(samples_, [&](const Sample& sample) {
    return sample.isEdge && !sample.work && (followsData || sample.inputs.empty());
  });
  std::vector<NamedArrays> inputs;
  for (const Sample& sample : samples_) {
    if (!sample.work) inputs.push_back(sample.inputs);
  }
  if (inputs.empty()) return;
  const std::vector<NamedArrays> results = runEach(referenceBundle(), inputs);
  auto result = results.begin();
  for (Sample& sample : samples_) {
    if (!sample.work) sample.expected = *result++;
  }
}

std::vector<NamedArrays> Checker::runEach(const Bundle& bundle, std::vector<NamedArrays> samples) const {
  Runner runner(bundle, build_.device);
  const Strings inputs = runner.inputNames();
  const Strings outputs = runner.outputNames();
  std::vector<NamedArrays> results;
  for (NamedArrays& sample : samples) {
    // A transform may have turned an input into a weight.
    std::erase_if(sample, [&](const auto& entry) { return std::ranges::count(inputs, entry.first) == 0; });
    runner.resetState();
    runner.run(sample);
    results.emplace_back();
    for (size_t i = 0; i < outputs.size(); ++i) results.back().emplace(outputs[i], runner.output(i));
  }
  return results;
}

std::vector<NamedArrays> Checker::run(const Bundle& bundle) const {
  std::vector<NamedArrays> inputs;
  for (const Sample& sample : samples_) inputs.push_back(sample.inputs);
  return runEach(bundle, inputs);
}

std::vector<NamedArrays> Checker::run(const Ir& ir, Loop loop, const Strings& exposed) const {
  const std::unique_ptr<Ir> copy = ir.clone();
  for (const std::string& name : exposed) {
    Tensor* tensor = copy->getMainGraph().findTensor(name);
    if (tensor && !tensor->isOutput()) copy->getMainGraph().addOutput(tensor);
  }
  if (loop == Loop::Lacking) addMainLoop(*copy, build_.batchesPerStep);
  return run(compileBundle(*copy, build_.target, build_.states));
}

std::optional<std::vector<NamedArrays>> Checker::runOnHost(const Ir& ir, const Strings& exposed) const {
  if (options_.place == CheckPlace::Device) return std::nullopt;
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
  const bool isLossyFormat = isLossy(build_.precision);
  // Zeros may leave an output with nothing but rounding errors, which say nothing of its scale.
  Difference difference = compare(results.at(output), expected, {sample.isEdge ? scales_.at(output) : 0});
  // The tolerances of the lossy formats assume typical data, so an edge sample only has to stay finite.
  if (sample.isEdge && isLossyFormat && difference.fault.empty()) return std::nullopt;
  // Only a lossy format may change a few integers, for example the result of an ArgMax over near ties.
  const bool mustBeEqual = !isReal(expected.type()) && !isLossyFormat && !options_.tolerance;
  if (difference.error <= (mustBeEqual ? 0 : tolerance_)) return difference;

  // A correct device sums in another order than the host, and a model may magnify that past any tolerance.
  constexpr double margin = 4;
  if (sample.isEdge && margin * noiseIn(sample, output) >= difference.error) return std::nullopt;
  if (!options_.tolerance && difference.fault.empty()) {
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

std::vector<OutputCheck> Checker::check(const Bundle& bundle, const MessageSink& print) {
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
