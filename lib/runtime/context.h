#pragma once

#include "kiln/runtime.h"
#include "lib/runtime/execution.h"

namespace kiln::runtime {

/// Runs one model from host memory to host memory. A run replays the commands of the last one
/// if it has the same sizes or is a decoder's next step, the device can replay, and they took no wait.
class Context {
 public:
  Context(std::shared_ptr<const Module> module, const Plan& plan);

  const Plan& plan() const { return plan_; }
  kiln_tensor describeInput(size_t index) const;
  kiln_tensor output(size_t index) const;
  int64_t deviceBytes() const;

  void run(std::span<const kiln_tensor> given);
  /// Any thread may call this. It has no effect on a run that starts later.
  void cancel() { isCancelled_ = true; }
  uint64_t recordingCount() const { return recordingCount_; }

  void resetState();
  kiln_tensor readState(size_t index) { return execution_.states().read(index); }
  void writeState(std::span<const kiln_tensor> given);
  void truncateState(int64_t length) { execution_.states().truncate(length); }
  /// Repeats the last run, and returns the milliseconds of each step, summed over loop iterations.
  std::vector<double> profile();

 private:
  void prepareRecording(SizeValues sizes, const std::vector<std::optional<size_t>>& sources);
  void execute(const Execution::Run& run);

  std::shared_ptr<const Module> module_;
  const Plan& plan_;
  Signature signature_;
  std::vector<std::vector<int64_t>> inputShapes_;
  std::vector<std::vector<int64_t>> outputShapes_;

  bool hasResults_ = false;
  std::atomic<bool> isCancelled_ = false;
  uint64_t recordingCount_ = 0;
  Execution execution_;
  Execution::Run lastRun_;
  // An input may be an output of the last run, so the two must not share memory.
  Scratch inputStaging_;
  Scratch outputStaging_;
  std::vector<Place> outputPlaces_;
  Recorder recorder_;
};

}  // namespace kiln::runtime
