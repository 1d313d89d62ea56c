#pragma once

#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/scratch.h"
#include "lib/runtime/recorder.h"

namespace kiln::runtime {

/// Where a model's tensors are. Those whose sizes follow from the inputs share an arena, if the device
/// allows. Each of the others takes a block from a pool when it is first written, and a larger one when it
/// outgrows that.
class TensorMemory {
 public:
  TensorMemory(const Device& device, const Plan& plan);

  /// Starts a run, with room for `laterSizes` too. Only states keep their places.
  void plan(const SizeValues& sizes, const SizeValues& laterSizes, Recorder& recorder);
  /// Puts the tensor in the caller's `place` for this run. Returns false if it cannot go there.
  bool lend(int64_t tensor, const Place& place);
  bool isState(int64_t tensor) const { return isState_[tensor]; }
  /// Gives a state room for `bytes`. It keeps all that it holds, and any new room is zeroed.
  void reserveState(int64_t tensor, int64_t bytes, Recorder& recorder);
  /// All the room that a state has.
  Place blockOf(int64_t tensor) const { return {held_[tensor], 0, held_[tensor] ? held_[tensor]->bytes : 0}; }
  Place toRead(int64_t tensor, int64_t offset, int64_t bytes);
  /// If the tensor has to move to a larger block, the bytes before `offset` are copied along.
  Place toWrite(int64_t tensor, int64_t offset, int64_t bytes, Recorder& recorder);
  /// Returns the tensor's block to the pool.
  void release(int64_t tensor);
  void finishStep(int64_t step);
  int64_t deviceBytes() const { return (arena_ ? arena_->bytes : 0) + totalBytes(blocks_); }

 private:
  const DeviceBuffer* take(int64_t bytes);

  const Device& device_;
  const Plan& plan_;
  std::vector<bool> isState_;  ///< by tensor
  std::optional<std::pair<SizeValues, SizeValues>> plannedSizes_;
  MemoryPlan layout_;
  std::shared_ptr<const DeviceBuffer> arena_;
  std::map<int64_t, Place> lent_;  ///< by tensor
  Blocks blocks_;
  std::multimap<int64_t, const DeviceBuffer*> free_;  ///< by size
  std::vector<const DeviceBuffer*> held_;             ///< by tensor
};

}  // namespace kiln::runtime
