#include "kiln/runtime/recorder.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

template <typename Number>
void appendBytes(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// A bound range may not be empty, and is whole words so that a driver that counts in words sees all of it.
int64_t boundBytes(const Place& place) { return std::max<int64_t>((place.bytes + 3) / 4 * 4, 8); }

bool meetsAny(const Place& place, const std::vector<Place>& others) {
  return std::ranges::any_of(others, [&](const Place& other) {
    return place.buffer == other.buffer && place.offset < other.offset + boundBytes(other) &&
           other.offset < place.offset + boundBytes(place);
  });
}

}  // namespace

void Recorder::begin() {
  commands_.begin();
  read_.clear();
  written_.clear();
  size_ = poolsInUse_ = descriptorsLeft_ = 0;
}

void Recorder::submit() {
  commands_.end();
  commands_.runAndWait();
}

void Recorder::order(const std::vector<Place>& places, size_t readCount) {
  bool hazard = false;
  for (size_t i = 0; i < places.size(); ++i)
    hazard = hazard || meetsAny(places[i], written_) || (i >= readCount && meetsAny(places[i], read_));
  if (hazard) {
    commands_.barrier();
    read_.clear();
    written_.clear();
  }
  for (size_t i = 0; i < places.size(); ++i) (i < readCount ? read_ : written_).push_back(places[i]);
  ++size_;
}

void Recorder::copy(const Place& from, const Place& to) {
  if (from.bytes == 0) return;
  order({from, to}, 1);
  commands_.copy(*from.buffer, from.offset, *to.buffer, to.offset, from.bytes);
}

void Recorder::zero(const Place& place) {
  order({place}, 0);
  device_.api().vkCmdFillBuffer(handle(), place.buffer->buffer.get(), place.offset, boundBytes(place), 0);
}

VkDescriptorSet Recorder::describe(const Pipeline& pipeline, const std::vector<Place>& places) {
  constexpr uint32_t descriptorsInPool = 1024;
  const VulkanApi& api = device_.api();
  if (descriptorsLeft_ < places.size()) {
    if (poolsInUse_ == pools_.size()) {
      const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorsInPool};
      const VkDescriptorPoolCreateInfo pool{
          VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, descriptorsInPool, 1, &size};
      pools_.emplace_back(device_, api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool, pool,
                          "create a descriptor pool");
    }
    check(api.vkResetDescriptorPool(device_.handle(), pools_[poolsInUse_++].get(), 0), "reset descriptors");
    descriptorsLeft_ = descriptorsInPool;
  }
  descriptorsLeft_ -= std::min(places.size(), descriptorsLeft_);
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                         pools_[poolsInUse_ - 1].get(), 1, &pipeline.setLayout.get()};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(api.vkAllocateDescriptorSets(device_.handle(), &info, &set), "allocate descriptors");

  uint32_t binding = 0;
  for (const Place& place : places) {
    const uint32_t most = device_.adapter().properties.limits.maxStorageBufferRange;
    if (std::cmp_greater(place.bytes, most)) {
      throw ResourceError("it needs a tensor of ", place.bytes, " bytes, and the device binds at most ", most,
                          "; use smaller inputs, or pin their shapes with --input_shape so that it is split");
    }
    const VkDescriptorBufferInfo range{place.buffer->buffer.get(), static_cast<VkDeviceSize>(place.offset),
                                       static_cast<VkDeviceSize>(boundBytes(place))};
    const VkWriteDescriptorSet write{VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set,    binding++, 0, 1,
                                     VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,      nullptr, &range, nullptr};
    api.vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
  }
  return set;
}

void Recorder::dispatch(const Pipeline& pipeline, const std::vector<Place>& places, size_t readCount,
                        const std::vector<int64_t>& sizes, const std::vector<int64_t>& grid) {
  const VulkanApi& api = device_.api();
  if (std::ranges::min(grid) <= 0) return;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (std::cmp_greater(grid[axis], device_.adapter().properties.limits.maxComputeWorkGroupCount[axis])) {
      throw ResourceError("it needs the grid ", grid, ", which is too large for the device");
    }
  }
  order(places, readCount);
  std::string constants;
  api.vkCmdBindPipeline(handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.pipeline.get());
  if (pipeline.access == BufferAccess::Addresses) {
    for (const Place& place : places) appendBytes(constants, place.buffer->address + place.offset);
  } else {
    VkDescriptorSet set = describe(pipeline, places);
    api.vkCmdBindDescriptorSets(handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout.get(), 0, 1, &set,
                                0, nullptr);
  }
  for (const int64_t size : sizes) {
    if (!std::in_range<int32_t>(size)) throw InputError("it has the size ", size, ", which is over 32 bits");
    appendBytes(constants, static_cast<int32_t>(size));
  }
  if (!constants.empty())
    api.vkCmdPushConstants(handle(), pipeline.layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, constants.size(),
                           constants.data());
  api.vkCmdDispatch(handle(), grid[0], grid[1], grid[2]);
}

}  // namespace kiln::runtime
