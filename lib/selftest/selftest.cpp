#include "lib/selftest/selftest.h"

#include <algorithm>
#include <cmath>

#include "lib/codegen/compile.h"
#include "lib/host/run_model.h"
#include "lib/lower/lower.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/fingerprint.h"
#include "lib/selftest/cases.h"
#include "lib/verify/runner.h"

namespace kiln {
namespace {

using Tuning = decltype(Target::tuning);

/// Returns tunings that between them give each kernel each of its schedules. The first is the default.
std::vector<Tuning> tuningsToTry(const Ir& ir, const Target& target, bool takesAll) {
  std::vector<Tuning> tunings;
  const LoweredModel model = lower(ir, target, {});
  for (const LoweredKernel& kernel : model.kernels) {
    std::set<codegen::Schedule::Kind> kinds;
    size_t count = 0;
    for (const codegen::Schedule& schedule : codegen::candidateSchedules(kernel, target)) {
      if (!kinds.insert(schedule.kind).second && !takesAll) continue;
      tunings.resize(std::max(tunings.size(), ++count));
      tunings[count - 1][codegen::tuningKey(*kernel.stage)] = toString(schedule);
    }
  }
  return tunings;
}

std::string describe(const Tuning& tuning) {
  std::set<std::string> schedules;
  for (const auto& [key, schedule] : tuning)
    schedules.insert(tuning.size() == 1 ? schedule : split(schedule, ' ')[0]);
  return join(schedules);
}

std::string findFailure(const SelftestCase& test, const std::vector<NamedArrays>& answers,
                        const Target& target, size_t device) {
  Runner runner(compileBundle(*test.ir, target), device);
  const Strings names = runner.outputNames();
  Strings failures;
  for (size_t sample = 0; sample < answers.size(); ++sample) {
    runner.run(test.samples[sample]);
    for (size_t i = 0; i < names.size(); ++i) {
      const Array actual = runner.output(i);
      const Array& expected = answers[sample].at(names[i]);
      const Difference difference = compare(actual, expected, test.tolerance);
      const int64_t first = difference.elements.firstMismatch;
      if (actual.shape() != expected.shape()) {
        failures.push_back(concat(names[i], ": ", difference.fault));
      } else if (difference.elements.mismatches > 0) {
        failures.push_back(concat(names[i], " differs in ", difference.elements.mismatches, " of ",
                                  expected.size(), " elements, such as ", first, ", which is ",
                                  actual.realAt(first), " and not ", expected.realAt(first)));
      }
    }
  }
  return join(failures, "; ");
}

}  // namespace

void runSelftest(const SelftestOptions& options, const std::function<void(const SelftestResult&)>& report) {
  std::vector<Target> targets;
  for (const std::string& name : options.targets.empty() ? targetsOf(options.device) : options.targets)
    targets.push_back(targetNamed(resolveTargets({name}, options.device, Listener().inform)[0]));
  for (const SelftestCase& test : selftestCases()) {
    std::vector<NamedArrays> answers;
    host::Run unlimited{.mostWork = HUGE_VAL};
    for (const NamedArrays& sample : test.samples)
      answers.push_back(host::runModel(*test.ir, sample, {}, unlimited));
    for (Target& target : targets) {
      for (const Tuning& tuning : tuningsToTry(*test.ir, target, options.runsAllCandidates)) {
        target.tuning = tuning;
        SelftestResult result{target.name, test.name, describe(tuning)};
        try {
          result.failure = findFailure(test, answers, target, options.device);
        } catch (const Error& error) {
          result.failure = error.what();
        }
        report(result);
      }
    }
  }
}

}  // namespace kiln
