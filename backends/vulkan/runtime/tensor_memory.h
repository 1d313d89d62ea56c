#pragma once

#include <list>

#include "kiln/bundle/memory_plan.h"
#include "kiln/runtime/recorder.h"

namespace kiln::runtime {

/// Replaces the buffer if it is too small. The device must not be using it.
void grow(DeviceBuffer& buffer, const Device& device, int64_t bytes, DeviceBuffer::Use use);

/// Where a context's tensors are. Those whose sizes follow from the inputs share an arena. Each of the others
/// takes a block from a pool when it is first written, and a larger one when it outgrows that.
class TensorMemory {
 public:
  TensorMemory(const Device& device, const Plan& plan)
      : device_(device), plan_(plan), held_(plan.tensorBytes.size()) {}

  /// Starts a run. Only states keep their places.
  void plan(const SizeValues& sizes);
  Place toRead(int64_t tensor, int64_t offset, int64_t bytes);
  /// What lies before `offset` is kept.
  Place toWrite(int64_t tensor, int64_t offset, int64_t bytes, Recorder& recorder);
  void finishStep(int64_t step);
  int64_t deviceBytes() const;

 private:
  const DeviceBuffer* take(int64_t bytes);
  void release(int64_t tensor);

  const Device& device_;
  const Plan& plan_;
  std::optional<SizeValues> plannedSizes_;
  MemoryPlan layout_;
  DeviceBuffer arena_;
  std::list<DeviceBuffer> blocks_;
  std::multimap<int64_t, const DeviceBuffer*> free_;  ///< by size
  std::vector<const DeviceBuffer*> held_;             ///< by tensor
};

}  // namespace kiln::runtime
