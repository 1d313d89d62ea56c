#include "lib/tune/tuner.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "lib/codegen/trials.h"
#include "lib/verify/seeded_sample.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Times = std::vector<double>;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Times several contenders against the first. They take turns, so that whatever else
/// the machine does slows them alike.
class Race {
 public:
  explicit Race(const std::function<Times()>& round) {
    constexpr size_t fewestRounds = 9;
    constexpr size_t mostRounds = 99;
    constexpr double enoughSeconds = 0.2;
    const auto start = Clock::now();
    while (rounds_.size() < fewestRounds ||
           (rounds_.size() < mostRounds && secondsSince(start) < enoughSeconds))
      rounds_.push_back(round());
  }

  double leastTime(size_t contender) const {
    return std::ranges::min(rounds_, {}, [&](const Times& times) { return times[contender]; })[contender];
  }

  /// Returns a contender's time relative to the first: the worse of the median and the best-time ratio.
  double ratio(size_t contender) const {
    Times ratios;
    std::array<double, 2> best{HUGE_VAL, HUGE_VAL};
    for (const Times& times : rounds_) {
      if (times[0] <= 0 || times[contender] <= 0) return HUGE_VAL;  // The device's clock is too coarse.
      ratios.push_back(times[contender] / times[0]);
      best = {std::min(best[0], times[0]), std::min(best[1], times[contender])};
    }
    std::ranges::sort(ratios);
    return std::max(ratios[ratios.size() / 2], best[1] / best[0]);
  }

 private:
  std::vector<Times> rounds_;
};

/// Schedules differ only in the order in which they add.
bool agree(const Array& actual, const Array& expected, bool roundsToHalf) {
  const bool isCoarse = roundsToHalf || byteSize(expected.type()) < 4;
  return compare(actual, expected).error <= (!isReal(expected.type()) ? 0 : isCoarse ? 2e-2 : 1e-4);
}

/// Returns a time for each candidate. Other dispatches only prepare a candidate's arguments.
Times dispatchTimes(const Plan& plan, const Times& stepTimes) {
  Times times;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.kind == Step::Kind::Dispatch &&
        std::ranges::count(plan.outputs, step.writes[0].index, &Port::tensor) > 0)
      times.push_back(stepTimes[i]);
  }
  return times;
}

/// Returns the index of the candidate to use.
size_t runTrial(const Trial& trial, const Bundle& bundle, size_t device, const Listener& listener) {
  const Plan& plan = bundle.plans[0];
  NamedArrays inputs;
  addSeededInputs(plan, {}, inputs);
  Runner runner(bundle, device);
  runner.run(inputs);
  const Array expected = runner.output(0);
  const auto round = [&] { return dispatchTimes(plan, runner.profile()); };
  const Race race(round);
  for (size_t i = 0; i < trial.candidates.size(); ++i) {
    listener.detail(concat(quote(trial.kernel->label), ' ', trial.kernel->shape, ": ", trial.candidates[i],
                           " takes ", race.leastTime(i), " ms"));
  }
  size_t best = 0;
  for (size_t i = 1; i < trial.candidates.size(); ++i) {
    if (!agree(runner.output(i), expected, trial.kernel->isHalfProduct)) {
      listener.inform(concat(quote(trial.kernel->label), ": ", trial.candidates[i],
                             " gives other results, and is left out"));
    } else if (race.ratio(i) < race.ratio(best)) {
      best = i;
    }
  }
  // The best of many may only have been lucky, so it must win a second race.
  constexpr double clearGain = 0.95;
  return best != 0 && race.ratio(best) < clearGain && Race(round).ratio(best) < clearGain ? best : 0;
}

/// Returns the ratio of the times, or infinity if the results differ.
double compareModels(const Bundle& before, const Bundle& after, const NamedArrays& inputs, bool roundsToHalf,
                     size_t device) {
  std::array models{Runner(before, device), Runner(after, device)};
  for (Runner& model : models) model.run(inputs);
  for (size_t i = 0; i < before.plans[0].outputs.size(); ++i) {
    if (!agree(models[1].output(i), models[0].output(i), roundsToHalf)) return HUGE_VAL;
  }
  const auto time = [&](Runner& model) {
    model.resetState();
    return timeInMilliseconds([&] { model.run(inputs); });
  };
  return Race([&] { return Times{time(models[0]), time(models[1])}; }).ratio(1);
}

NamedArrays sampleFor(const Plan& plan, const Ir& ir, const Strings& folders, const MessageSink& inform) {
  if (folders.empty()) return seededSample(plan, ir.getMainGraph(), SamplePurpose::Tuning);
  return readSamples({folders[0]}, plan.signature().parameters, inform)[0];
}

}  // namespace

void tune(const Ir& ir, BuildSettings& build, const Strings& inputFolders, double seconds,
          const Listener& listener) {
  const MessageSink& inform = listener.inform;
  Target& target = build.target;
  const auto start = Clock::now();
  const Bundle before = compileBundle(ir, target, build.states);
  const NamedArrays inputs = sampleFor(before.plans[0], ir, inputFolders, inform);
  // This refuses inputs that do not fit, before any kernel is compiled for their sizes.
  Runner(before, build.device).run(inputs);
  const SizeValues sizes = sizesOf(before.plans[0], inputs);
  inform(concat("tuning", describeSizes(sizes),
                sizes.empty() || !inputFolders.empty() ? "" : "; --input_dir gives other sizes"));

  Trials trials(ir, target, build.states, sizes);
  Target tuned = target;
  int64_t timed = 0;
  int64_t changed = 0;
  int64_t left = 0;
  for (const Trial& trial : trials.all()) {
    if (target.tuning.contains(trial.key)) continue;
    if (secondsSince(start) > seconds) {
      ++left;
      continue;
    }
    const size_t choice = runTrial(trial, trials.compile(trial), build.device, listener);
    target.tuning[trial.key] = toString(trial.candidates[0]);
    tuned.tuning[trial.key] = toString(trial.candidates[choice]);
    ++timed;
    changed += choice != 0 ? 1 : 0;
  }
  inform(concat("timed ", timed, " kernels, and found a faster schedule for ", changed,
                left == 0 ? "" : concat("; ", left, " are left for another run with this tuning file")));
  if (changed == 0) return;

  const bool roundsToHalf =
      before.needs.features.contains("storageBuffer16BitAccess") || isLossy(build.precision);
  const double ratio =
      compareModels(before, compileBundle(ir, tuned, build.states), inputs, roundsToHalf, build.device);
  if (ratio < 1) target.tuning = tuned.tuning;
  inform(ratio < 1 ? concat("the whole model takes ", std::lround(100 * ratio), "% of the time that it took")
                   : concat("the whole model ", std::isinf(ratio) ? "gave other results" : "was no faster",
                            ", so the defaults are kept"));
}

}  // namespace kiln
