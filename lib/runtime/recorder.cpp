#include "lib/runtime/recorder.h"

#include <algorithm>
#include <utility>

#include "backends/vulkan/device/kernels/loop_watch.h"
#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

// lavapipe maps memory for each descriptor set, and crashes when the process has used up its mappings, of
// which Linux allows 65,530 by default. Every context and stream of the process draws on those.
constexpr size_t setsBeforeFlush = 4096;
constexpr size_t mostLavapipeSets = 32768;

template <typename Number>
void appendBytes(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool meetsAny(const Place& place, const std::vector<Place>& others) {
  return std::ranges::any_of(others, [&](const Place& other) { return place.meets(other); });
}

/// Only an imported buffer can fail this.
void requireUsage(const Place& place, VkBufferUsageFlags usage, const char* name) {
  if ((place.buffer->usage & usage) == 0)
    throw UsageError("an imported buffer lacks the usage VK_BUFFER_USAGE_", name, "_BIT");
}

VkDescriptorBufferInfo rangeOf(const Place& place, const VkPhysicalDeviceLimits& limits) {
  requireUsage(place, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, "STORAGE_BUFFER");
  if (std::cmp_greater(place.bytes, limits.maxStorageBufferRange)) {
    throw ResourceError("it needs a tensor of ", place.bytes, " bytes, and the device binds at most ",
                        limits.maxStorageBufferRange,
                        "; use smaller inputs, or pin their shapes with --input_shape so that it is split");
  }
  if (place.offset % limits.minStorageBufferOffsetAlignment != 0) {
    throw UsageError("an ndarray starts at byte ", place.offset,
                     " of its buffer, and the device binds only at multiples of ",
                     limits.minStorageBufferOffsetAlignment, "; copy it to an ndarray of its own");
  }
  return {place.buffer->handle, static_cast<VkDeviceSize>(place.offset),
          static_cast<VkDeviceSize>(place.boundBytes())};
}

}  // namespace

void Recorder::restart(VkCommandBuffer external) {
  commands_.begin(external);
  read_.clear();
  written_.clear();
  sets_.clear();
  size_ = poolsInUse_ = descriptorsLeft_ = 0;
}

void Recorder::begin(VkCommandBuffer external) {
  canReplay_ = false;
  restart(external);
  kept_.clear();
  canReplay_ = !commands_.isExternal();
}

void Recorder::finish() {
  commands_.end();
  commands_.submit();
  commands_.wait();
}

void Recorder::flush() {
  if (commands_.isExternal()) {
    throw UsageError(
        "it must wait for a size or a condition that comes from data, which a command buffer "
        "cannot do; use kiln_stream_submit");
  }
  forbidReplay();
  finish();
  restart(VK_NULL_HANDLE);
}

void Recorder::flushIfLong() {
  constexpr size_t mostCommands = 1 << 18;
  const bool hasManySets = sets_.size() > setsBeforeFlush && device_.adapter().lavapipeRelease > 0;
  if ((size_ > mostCommands || hasManySets) && !commands_.isExternal()) flush();
}

void Recorder::order(const std::vector<Place>& places, size_t readCount) {
  constexpr size_t mostUnordered = 1024;  // a barrier costs less than searching longer lists
  bool hazard = read_.size() + written_.size() > mostUnordered;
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
  requireUsage(from, VK_BUFFER_USAGE_TRANSFER_SRC_BIT, "TRANSFER_SRC");
  requireUsage(to, VK_BUFFER_USAGE_TRANSFER_DST_BIT, "TRANSFER_DST");
  order({from, to}, 1);
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                            static_cast<VkDeviceSize>(from.bytes)};
  device_.api().vkCmdCopyBuffer(commands_.handle(), from.buffer->handle, to.buffer->handle, 1, &region);
}

void Recorder::zero(const Place& place) {
  order({place}, 0);
  device_.api().vkCmdFillBuffer(commands_.handle(), place.buffer->handle, place.offset, place.boundBytes(),
                                0);
}

VkDescriptorSet Recorder::allocateSet(const Pipeline& pipeline) {
  constexpr uint32_t descriptorsInPool = 1024;
  const VulkanApi& api = device_.api();
  if (descriptorsLeft_ < pipeline.bindings.size()) {
    if (poolsInUse_ == pools_.size()) {
      const std::array<VkDescriptorPoolSize, 2> sizes{
          {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorsInPool},
           {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, descriptorsInPool}}};
      const VkDescriptorPoolCreateInfo pool{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            nullptr,
                                            0,
                                            descriptorsInPool,
                                            sizes.size(),
                                            sizes.data()};
      pools_.emplace_back(device_, api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool, pool,
                          "create a descriptor pool");
    }
    check(api.vkResetDescriptorPool(device_.handle(), pools_[poolsInUse_++].get(), 0), "reset descriptors");
    descriptorsLeft_ = descriptorsInPool;
  }
  descriptorsLeft_ -= std::min(pipeline.bindings.size(), descriptorsLeft_);
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                         pools_[poolsInUse_ - 1].get(), 1, &pipeline.setLayout.get()};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(api.vkAllocateDescriptorSets(device_.handle(), &info, &set), "allocate descriptors");
  return set;
}

VkDescriptorSet Recorder::describe(const Pipeline& pipeline, std::span<const Place> places) {
  std::string key;
  appendBytes(key, reinterpret_cast<uintptr_t>(&pipeline));
  for (const Place& place : places) appendBytes(key, rangeOf(place, device_.limits()));
  if (const auto found = sets_.find(key); found != sets_.end()) return found->second;
  if (sets_.size() >= mostLavapipeSets && device_.adapter().lavapipeRelease > 0) {
    throw ResourceError("lavapipe cannot hold over ", mostLavapipeSets,
                        " different dispatches in one command buffer; use kiln_stream_submit");
  }
  VkDescriptorSet set = allocateSet(pipeline);
  for (size_t i = 0; i < places.size(); ++i) {
    const VkDescriptorBufferInfo range = rangeOf(places[i], device_.limits());
    auto write = structure<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
    write.dstSet = set;
    write.dstBinding = pipeline.bindings[i].binding;
    write.descriptorCount = 1;
    write.descriptorType = pipeline.bindings[i].descriptorType;
    write.pBufferInfo = &range;
    device_.api().vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
  }
  return sets_[key] = set;
}

void Recorder::dispatch(const Pipeline& pipeline, const std::vector<Place>& places, size_t readCount,
                        const std::vector<int64_t>& sizes, const std::vector<int64_t>& grid) {
  const VulkanApi& api = device_.api();
  if (std::ranges::min(grid) <= 0) return;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (std::cmp_greater(grid[axis], device_.limits().maxComputeWorkGroupCount[axis])) {
      throw ResourceError("it needs the grid ", grid, ", which is too large for the device");
    }
  }
  order(places, readCount);
  std::string constants;
  api.vkCmdBindPipeline(commands_.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.pipeline.get());
  if (pipeline.access == BufferAccess::Addresses) {
    for (const Place& place : places) appendBytes(constants, place.buffer->address + place.offset);
  }
  if (!pipeline.bindings.empty()) {
    VkDescriptorSet set = describe(pipeline, std::span(places).last(pipeline.bindings.size()));
    api.vkCmdBindDescriptorSets(commands_.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout.get(), 0,
                                1, &set, 0, nullptr);
  }
  if (const LoopWatch* watch = device_.loopWatch()) watch->bind(commands_.handle(), pipeline.layout.get());
  for (const int64_t size : sizes) {
    if (!std::in_range<int32_t>(size)) throw InputError("it has the size ", size, ", which is over 32 bits");
    appendBytes(constants, static_cast<int32_t>(size));
  }
  if (!constants.empty())
    api.vkCmdPushConstants(commands_.handle(), pipeline.layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           constants.size(), constants.data());
  api.vkCmdDispatch(commands_.handle(), grid[0], grid[1], grid[2]);
}

}  // namespace kiln::runtime
