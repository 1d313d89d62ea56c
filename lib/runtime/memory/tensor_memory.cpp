#include "lib/runtime/memory/tensor_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {

constexpr int64_t largestTensor = int64_t{1} << 40;

TensorMemory::TensorMemory(const Device& device, const Plan& plan)
    : device_(device), plan_(plan), isState_(plan.tensorBytes.size()), held_(plan.tensorBytes.size()) {
  for (const State& state : plan.states) isState_[state.tensor] = true;
}

void TensorMemory::plan(const SizeValues& sizes, const SizeValues& laterSizes, Recorder& recorder) {
  if (plannedSizes_ != std::pair(sizes, laterSizes)) {
    plannedSizes_.reset();
    layout_ = planMemory(plan_, sizes, laterSizes, !device_.info().tracksWholeBuffers);
    if (const int64_t held = arena_ ? arena_->bytes : 0; held < layout_.arenaBytes) {
      arena_.reset();  // first, so that the old and the new need not fit together
      arena_ = device_.allocate(roomToGrow(device_, held, layout_.arenaBytes), Memory::Device);
    }
    plannedSizes_ = {sizes, laterSizes};
  }
  recorder.keep(arena_);  // a later run in the same recording may replace it
  lent_.clear();
  for (const auto& [step, tensor] : layout_.lastUses) release(tensor);
}

bool TensorMemory::lend(int64_t tensor, const Place& place) {
  return layout_.offsets[tensor] != MemoryPlan::outside && layout_.bytes[tensor] == place.bytes &&
         lent_.emplace(tensor, place).second;
}

const DeviceBuffer* TensorMemory::take(int64_t bytes) {
  const int64_t needed = paddedSize(bytes);
  if (const auto found = free_.lower_bound(needed); found != free_.end())
    return free_.extract(found).mapped();
  const uint64_t rounded = std::bit_ceil<uint64_t>(needed);
  const int64_t size = rounded <= device_.info().largestAllocation ? static_cast<int64_t>(rounded) : needed;
  return blocks_.emplace_back(device_.allocate(size, Memory::Device)).get();
}

void TensorMemory::release(int64_t tensor) {
  if (const DeviceBuffer* block = std::exchange(held_[tensor], nullptr)) free_.emplace(block->bytes, block);
}

void TensorMemory::reserveState(int64_t tensor, int64_t bytes, Recorder& recorder) {
  if (bytes < 0 || bytes > largestTensor) throw InputError("a state would take ", bytes, " bytes");
  const Place old = blockOf(tensor);
  if (old.bytes >= paddedSize(bytes)) return;
  const DeviceBuffer* block = take(bytes);
  recorder.copy(old, {block, 0, old.bytes});
  recorder.zero({block, old.bytes, block->bytes - old.bytes});
  recorder.forbidReplay();
  release(tensor);
  held_[tensor] = block;
}

Place TensorMemory::toRead(int64_t tensor, int64_t offset, int64_t bytes) {
  const bool isOutside = layout_.offsets[tensor] == MemoryPlan::outside;
  if (isOutside && !held_[tensor]) held_[tensor] = take(layout_.bytes[tensor]);
  const int64_t room = isOutside ? held_[tensor]->bytes - readSlack : layout_.bytes[tensor];
  if (offset < 0 || bytes < 0 || bytes > room - offset) throw InputError("it reaches outside a tensor");
  if (const auto lent = lent_.find(tensor); lent != lent_.end()) return lent->second.part(offset, bytes);
  return isOutside ? Place{held_[tensor], offset, bytes}
                   : Place{arena_.get(), layout_.offsets[tensor] + offset, bytes};
}

Place TensorMemory::toWrite(int64_t tensor, int64_t offset, int64_t bytes, Recorder& recorder) {
  const DeviceBuffer* old = held_[tensor];
  if (std::min(offset, bytes) < 0 || std::max(offset, bytes) > largestTensor)
    throw InputError("a tensor would take ", bytes, " bytes");
  if (layout_.offsets[tensor] == MemoryPlan::outside && (!old || old->bytes < paddedSize(offset + bytes))) {
    const DeviceBuffer* block = take(std::max(offset + bytes, layout_.bytes[tensor]));
    if (old) recorder.copy({old, 0, std::min(offset, old->bytes)}, {block, 0, offset});
    release(tensor);
    held_[tensor] = block;
  }
  return toRead(tensor, offset, bytes);
}

void TensorMemory::finishStep(int64_t step) {
  const auto [first, last] = layout_.lastUses.equal_range(step);
  for (auto entry = first; entry != last; ++entry) release(entry->second);
}

}  // namespace kiln::runtime
