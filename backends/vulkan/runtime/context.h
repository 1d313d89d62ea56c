#pragma once

#include <span>

#include "kiln/runtime.h"
#include "kiln/runtime/tensor_memory.h"

namespace kiln::runtime {

/// Runs one model, by walking its plan and recording commands. If one submission held them all, a run with
/// the same sizes replays it. Memory only ever grows.
class Context {
 public:
  Context(std::shared_ptr<const Module> module, const Plan& plan);

  const Plan& plan() const { return plan_; }
  kiln_tensor describeInput(size_t index) const;
  kiln_tensor output(size_t index) const;
  int64_t deviceBytes() const;

  void run(std::span<const kiln_tensor> given);
  void resetState() { stateSizes_.reset(); }
  /// Milliseconds for each step of the last run, over all its iterations.
  std::vector<double> profile();

 private:
  void addStateSizes(SizeValues& sizes) const;
  void stageInputs(const std::vector<kiln_tensor>& inputs);
  void execute(const std::function<void(int64_t)>& runStep);
  void runStep(const Step& step);
  void readSizesBack(const Step& step, const Place& place);
  void fetchOutputs();
  void flush();
  std::vector<Place> placesOf(const Step& step);

  std::shared_ptr<const Module> module_;
  const Plan& plan_;
  const Device& device_;
  std::vector<std::vector<int64_t>> inputShapes_;
  std::vector<std::vector<int64_t>> outputShapes_;

  bool canReplay_ = false;
  bool hasResults_ = false;
  SizeValues inputSizes_;
  SizeValues sizes_;                      ///< those too that the steps have set
  SizeValues lastingSizes_;               ///< those that go on from run to run
  std::optional<SizeValues> stateSizes_;  ///< nothing while the state is fresh
  TensorMemory memory_;
  DeviceBuffer inputStaging_;
  DeviceBuffer outputStaging_;
  std::vector<Place> inputPlaces_;
  std::vector<Place> outputPlaces_;
  Recorder recorder_;
};

}  // namespace kiln::runtime
