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

/// Times of several contenders, the first of which is the one to beat. They take turns, so that whatever else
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

  /// The contender's time over the first one's: the worse of the usual ratio and the ratio of their best.
  double ratio(size_t contender) const {
    Times ratios;
    std::array<double, 2> best{HUGE_VAL, HUGE_VAL};
    for (const Times& times : rounds_) {
      if (times[0] <= 0 || times[contender] <= 0) return HUGE_VAL;  // too short for the device's clock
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

/// One for each candidate. Other dispatches only prepare a candidate's arguments.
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
size_t runTrial(const Trial& trial, const Bundle& bundle, const Loader& load, const Report& report) {
  const Plan& plan = bundle.plans[0];
  NamedArrays inputs;
  addSeededInputs(plan, {}, inputs);
  const LoadedModel model = load(bundle, inputs);
  const auto round = [&] { return dispatchTimes(plan, model.profile()); };
  const Race race(round);
  size_t best = 0;
  for (size_t i = 1; i < trial.candidates.size(); ++i) {
    if (!agree(model.outputs[i], model.outputs[0], trial.kernel->isHalfProduct)) {
      report(concat(quote(trial.kernel->label), ": ", trial.candidates[i],
                    " gives other results, and is left out"));
    } else if (race.ratio(i) < race.ratio(best)) {
      best = i;
    }
  }
  // The best of many may only have been lucky, so it must win afresh.
  constexpr double clearGain = 0.95;
  return best != 0 && race.ratio(best) < clearGain && Race(round).ratio(best) < clearGain ? best : 0;
}

/// Returns the ratio of the times, or infinity if the results differ.
double compareModels(const Bundle& before, const Bundle& after, const NamedArrays& inputs, bool roundsToHalf,
                     const Loader& load) {
  const std::array models{load(before, inputs), load(after, inputs)};
  const auto agrees = [&](const Array& actual, const Array& expected) {
    return agree(actual, expected, roundsToHalf);
  };
  if (!std::ranges::equal(models[1].outputs, models[0].outputs, agrees)) return HUGE_VAL;
  return Race([&] { return Times{models[0].time(), models[1].time()}; }).ratio(1);
}

NamedArrays sampleFor(const Plan& plan, const Ir& ir, const Strings& folders) {
  if (folders.empty()) return seededSample(plan, ir.getMainGraph(), {{1, 128}, {1, 224}});
  Strings names;
  for (const Port& port : plan.inputs) names.push_back(port.name);
  return readTensorFolder(folders[0], "input", names).arrays;
}

}  // namespace

void tune(const Ir& ir, const ConvertOptions& options, Target& target, const Loader& load,
          const Report& report) {
  const auto start = Clock::now();
  const Bundle before = compileBundle(ir, target, options.states);
  const NamedArrays inputs = sampleFor(before.plans[0], ir, options.check.inputDirectories);
  load(before, inputs);  // refuses inputs that do not fit, before any kernel is trusted with their sizes
  const SizeValues sizes = sizesOf(before.plans[0], inputs);
  report(concat(
      "tuning", describeSizes(sizes),
      sizes.empty() || !options.check.inputDirectories.empty() ? "" : "; --input_dir gives other sizes"));

  Trials trials(ir, target, options.states, sizes);
  Target tuned = target;
  int64_t timed = 0;
  int64_t changed = 0;
  int64_t left = 0;
  for (const Trial& trial : trials.all()) {
    if (target.tuning.contains(trial.key)) continue;
    if (secondsSince(start) > options.tuning.seconds) {
      ++left;
      continue;
    }
    const size_t choice = runTrial(trial, trials.compile(trial), load, report);
    target.tuning[trial.key] = toString(trial.candidates[0]);
    tuned.tuning[trial.key] = toString(trial.candidates[choice]);
    ++timed;
    changed += choice != 0 ? 1 : 0;
  }
  report(concat("timed ", timed, " kernels, and found a faster schedule for ", changed,
                left == 0 ? "" : concat("; ", left, " are left for another run with this tuning file")));
  if (changed == 0) return;

  const bool roundsToHalf = before.needs.features.contains("storageBuffer16BitAccess") ||
                            isLossy(options.compiler.precision.format);
  const double ratio =
      compareModels(before, compileBundle(ir, tuned, options.states), inputs, roundsToHalf, load);
  if (ratio < 1) target.tuning = tuned.tuning;
  report(ratio < 1 ? concat("the whole model takes ", std::lround(100 * ratio), "% of the time that it took")
                   : concat("the whole model ", std::isinf(ratio) ? "gave other results" : "was no faster",
                            ", so the defaults are kept"));
}

}  // namespace kiln
