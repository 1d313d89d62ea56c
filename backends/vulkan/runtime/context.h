#pragma once

#include <span>

#include "kiln/bundle/memory_plan.h"
#include "kiln/runtime.h"
#include "kiln/runtime/module.h"

namespace kiln::runtime {

/// The memory and the recorded commands for running one model. They are kept for as long as the sizes stay
/// the same, and memory only ever grows.
class Context {
 public:
  Context(std::shared_ptr<const Module> module, const Plan& plan);

  const Plan& plan() const { return plan_; }
  kiln_tensor describeInput(size_t index) const;
  kiln_tensor output(size_t index) const;
  int64_t deviceBytes() const { return module_->weightBytes() + arena_.bytes + staging_.bytes; }

  void run(std::span<const kiln_tensor> given);
  /// Milliseconds for each step of the last run.
  std::vector<double> profile();

 private:
  void prepare(const SizeValues& sizes);
  void allocateDescriptorSets();
  /// With `timestamps`, the steps run one at a time, and each is followed by one.
  void record(Commands& commands, VkQueryPool timestamps) const;
  void recordStep(const Commands& commands, size_t index) const;
  std::vector<Place> placesOf(const Dispatch& step) const;

  std::shared_ptr<const Module> module_;
  const Plan& plan_;
  const Device& device_;
  std::vector<std::vector<int64_t>> inputShapes_;
  std::vector<std::vector<int64_t>> outputShapes_;

  bool prepared_ = false;
  bool hasResults_ = false;
  SizeValues sizes_;
  MemoryPlan memory_;
  DeviceBuffer arena_;
  DeviceBuffer staging_;
  std::vector<int64_t> stagingOffsets_;  ///< by input, and then by output
  Owned<VkDescriptorPool> descriptorPool_;
  std::vector<VkDescriptorSet> descriptorSets_;  ///< by step
  Commands commands_;
};

}  // namespace kiln::runtime
