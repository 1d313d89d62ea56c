#pragma once

#include "kiln/runtime.h"
#include "lib/runtime/execution.h"

namespace kiln::runtime {

/// Runs one model from host memory to host memory. A run with the same sizes as the last one replays
/// its commands, if the device can and they fitted in one submission.
class Context {
 public:
  Context(std::shared_ptr<const Module> module, const Plan& plan);

  const Plan& plan() const { return plan_; }
  kiln_tensor describeInput(size_t index) const;
  kiln_tensor output(size_t index) const;
  int64_t deviceBytes() const;

  void run(std::span<const kiln_tensor> given);
  void resetState();
  /// Repeats the last run, and returns the milliseconds of each step, summed over loop iterations.
  std::vector<double> profile();

 private:
  void execute(const Execution::Run& run);

  std::shared_ptr<const Module> module_;
  const Plan& plan_;
  Signature signature_;
  std::vector<std::vector<int64_t>> inputShapes_;
  std::vector<std::vector<int64_t>> outputShapes_;

  bool hasResults_ = false;
  Execution execution_;
  Execution::Run lastRun_;
  // An input may be an output of the last run, so the two must not share memory.
  Scratch inputStaging_;
  Scratch outputStaging_;
  std::vector<Place> outputPlaces_;
  Recorder recorder_;
};

}  // namespace kiln::runtime
