#pragma once

#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/scratch.h"
#include "lib/runtime/recorder.h"

namespace kiln::runtime {

/// Where a model's tensors are. Those whose sizes follow from the inputs share an arena. Each of the others
/// takes a block from a pool when it is first written, and a larger one when it outgrows that.
class TensorMemory {
 public:
  TensorMemory(const Device& device, const Plan& plan)
      : device_(device), plan_(plan), held_(plan.tensorBytes.size()) {}

  /// Starts a run. Only states keep their places.
  void plan(const SizeValues& sizes, Recorder& recorder);
  /// Puts the tensor in the caller's `place` for this run. Returns false if it cannot go there.
  bool lend(int64_t tensor, const Place& place);
  Place toRead(int64_t tensor, int64_t offset, int64_t bytes);
  /// If the tensor has to move to a larger block, the bytes before `offset` are copied along.
  Place toWrite(int64_t tensor, int64_t offset, int64_t bytes, Recorder& recorder);
  void finishStep(int64_t step);
  int64_t deviceBytes() const { return (arena_ ? arena_->bytes : 0) + totalBytes(blocks_); }

 private:
  const DeviceBuffer* take(int64_t bytes);
  void release(int64_t tensor);

  const Device& device_;
  const Plan& plan_;
  std::optional<SizeValues> plannedSizes_;
  MemoryPlan layout_;
  std::shared_ptr<const DeviceBuffer> arena_;
  std::map<int64_t, Place> lent_;  ///< by tensor
  Blocks blocks_;
  std::multimap<int64_t, const DeviceBuffer*> free_;  ///< by size
  std::vector<const DeviceBuffer*> held_;             ///< by tensor
};

}  // namespace kiln::runtime
