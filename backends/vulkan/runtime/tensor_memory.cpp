#include "kiln/runtime/tensor_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {

void grow(DeviceBuffer& buffer, const Device& device, int64_t bytes, DeviceBuffer::Use use) {
  if (buffer.bytes >= bytes) return;
  // Some room to spare, so that sizes which creep up do not allocate at every run.
  const int64_t spare = buffer.bytes + buffer.bytes / 4;
  buffer = {};  // first, so that the old and the new need not fit together
  buffer = {device, std::cmp_less(spare, device.adapter().largestAllocation) ? std::max(bytes, spare) : bytes,
            use};
}

void TensorMemory::plan(const SizeValues& sizes) {
  if (plannedSizes_ != sizes) {
    plannedSizes_.reset();
    layout_ = planMemory(plan_, sizes);
    grow(arena_, device_, layout_.arenaBytes, DeviceBuffer::Use::Kernels);
    plannedSizes_ = sizes;
  }
  for (const auto& [step, tensor] : layout_.lastUses) release(tensor);
}

const DeviceBuffer* TensorMemory::take(int64_t bytes) {
  const int64_t needed = paddedSize(bytes);
  if (const auto found = free_.lower_bound(needed); found != free_.end())
    return free_.extract(found).mapped();
  const uint64_t rounded = std::bit_ceil<uint64_t>(needed);
  return &blocks_.emplace_back(
      device_, rounded <= device_.adapter().largestAllocation ? static_cast<int64_t>(rounded) : needed,
      DeviceBuffer::Use::Kernels);
}

void TensorMemory::release(int64_t tensor) {
  if (const DeviceBuffer* block = std::exchange(held_[tensor], nullptr)) free_.emplace(block->bytes, block);
}

Place TensorMemory::toRead(int64_t tensor, int64_t offset, int64_t bytes) {
  const bool isOutside = layout_.offsets[tensor] == MemoryPlan::outside;
  if (isOutside && !held_[tensor]) held_[tensor] = take(0);
  const int64_t room = isOutside ? held_[tensor]->bytes - readSlack : layout_.bytes[tensor];
  if (offset < 0 || bytes < 0 || bytes > room - offset) throw InputError("it reaches outside a tensor");
  return isOutside ? Place{held_[tensor], offset, bytes}
                   : Place{&arena_, layout_.offsets[tensor] + offset, bytes};
}

Place TensorMemory::toWrite(int64_t tensor, int64_t offset, int64_t bytes, Recorder& recorder) {
  constexpr int64_t largest = int64_t{1} << 40;
  const DeviceBuffer* old = held_[tensor];
  if (std::min(offset, bytes) < 0 || std::max(offset, bytes) > largest)
    throw InputError("a tensor would take ", bytes, " bytes");
  if (layout_.offsets[tensor] == MemoryPlan::outside && (!old || old->bytes < paddedSize(offset + bytes))) {
    const DeviceBuffer* block = take(offset + bytes);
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

int64_t TensorMemory::deviceBytes() const {
  int64_t bytes = arena_.bytes;
  for (const DeviceBuffer& block : blocks_) bytes += block.bytes;
  return bytes;
}

}  // namespace kiln::runtime
