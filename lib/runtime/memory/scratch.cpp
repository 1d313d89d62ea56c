#include "lib/runtime/memory/scratch.h"

#include <algorithm>
#include <utility>

#include "lib/plan/memory_plan.h"

namespace kiln::runtime {

constexpr int64_t smallestBlock = 16 << 10;
constexpr int64_t largestSharedBlock = 256 << 20;

int64_t totalBytes(const Blocks& blocks) {
  int64_t bytes = 0;
  for (const auto& block : blocks) bytes += block->bytes;
  return bytes;
}

int64_t roomToGrow(const Device& device, int64_t held, int64_t needed) {
  const int64_t spare = held + held / 4;
  return std::cmp_less(spare, device.info().largestAllocation) ? std::max(needed, spare) : needed;
}

void Scratch::reset() {
  // Replace the blocks with one that is large enough for the same requests.
  if (blocks_.size() > 1) {
    blocks_.clear();
    nextBlock_ = std::min(roomToGrow(device_, asked_, asked_), largestSharedBlock);
  }
  used_ = asked_ = 0;
}

Place Scratch::take(int64_t bytes) {
  const int64_t room = paddedSize(bytes);
  if (blocks_.empty() || used_ + room > blocks_.back()->bytes) {
    blocks_.push_back(device_.allocate(std::max({room, nextBlock_, smallestBlock}), memory_));
    used_ = nextBlock_ = 0;
  }
  asked_ += room;
  return {blocks_.back().get(), std::exchange(used_, used_ + room), bytes};
}

}  // namespace kiln::runtime
