#include "backends/vulkan/device/commands.h"

#include <utility>

#include "backends/vulkan/device/kernels/loop_watch.h"
#include "kiln/support/error.h"

namespace kiln::runtime::vulkan {
namespace {

struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags reads;
  VkAccessFlags writes;
};

constexpr Scope ours{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT,
                     VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope queue{VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT,
                      VK_ACCESS_MEMORY_WRITE_BIT};
constexpr Scope queueAndHost{queue.stages | VK_PIPELINE_STAGE_HOST_BIT, queue.reads | VK_ACCESS_HOST_READ_BIT,
                             queue.writes};

void order(const VulkanApi& api, VkCommandBuffer commands, const Scope& earlier, const Scope& later) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, earlier.writes,
                               later.reads | later.writes};
  api.vkCmdPipelineBarrier(commands, earlier.stages, later.stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

// lavapipe maps memory for each descriptor set, and crashes when the process has used up its mappings, of
// which Linux allows 65,530 by default. Every context and stream of the process draws on those.
constexpr size_t setsBeforeFlush = 4096;
constexpr size_t mostLavapipeSets = 32768;

template <typename Number>
void appendBytes(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Only an imported buffer can lack a usage.
void requireUsage(const Place& place, VkBufferUsageFlags usage, const char* name) {
  if ((bufferOf(place).usage & usage) == 0)
    throw UsageError("an imported buffer lacks the usage VK_BUFFER_USAGE_", name, "_BIT");
}

VkDescriptorBufferInfo rangeOf(const Place& place, const VkPhysicalDeviceLimits& limits) {
  requireUsage(place, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, "STORAGE_BUFFER");
  checkBindable(place, limits.maxStorageBufferRange);
  if (place.offset % limits.minStorageBufferOffsetAlignment != 0) {
    throw UsageError("an ndarray starts at byte ", place.offset,
                     " of its buffer, and the device binds only at multiples of ",
                     limits.minStorageBufferOffsetAlignment, "; copy it to an ndarray of its own");
  }
  return {bufferOf(place).handle, static_cast<VkDeviceSize>(place.offset),
          static_cast<VkDeviceSize>(place.boundBytes())};
}

}  // namespace

VulkanCommands::VulkanCommands(const VulkanDevice& device) : device_(device) {
  const VulkanApi& api = device.api();
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                     device.adapter().queueFamily};
  pool_ = {device, api.vkCreateCommandPool, api.vkDestroyCommandPool, pool, "create a command pool"};
  fence_ = {device, api.vkCreateFence, api.vkDestroyFence,
            structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO), "create a fence"};
}

VulkanCommands::~VulkanCommands() {
  if (isRunning_) device_.api().vkWaitForFences(device_.handle(), 1, &fence_.get(), VK_TRUE, UINT64_MAX);
}

void VulkanCommands::begin(void* external) {
  sets_.clear();
  partsInUse_ = poolsInUse_ = descriptorsLeft_ = 0;
  if (external) {
    target_ = static_cast<VkCommandBuffer>(external);
  } else {
    check(device_.api().vkResetCommandPool(device_.handle(), pool_.get(), 0), "reset a command buffer");
    beginPart();
  }
  order(device_.api(), target_, queue, ours);
}

void VulkanCommands::beginPart() {
  if (partsInUse_ == parts_.size()) {
    const VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                          pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    check(device_.api().vkAllocateCommandBuffers(device_.handle(), &one, &target_),
          "allocate a command buffer");
    parts_.push_back(target_);
  }
  target_ = parts_[partsInUse_++];
  const auto info = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(device_.api().vkBeginCommandBuffer(target_, &info), "record commands");
}

void VulkanCommands::cut() {
  check(device_.api().vkEndCommandBuffer(target_), "record commands");
  beginPart();
}

void VulkanCommands::barrier() { order(device_.api(), target_, ours, ours); }

void VulkanCommands::copy(const Place& from, const Place& to) {
  requireUsage(from, VK_BUFFER_USAGE_TRANSFER_SRC_BIT, "TRANSFER_SRC");
  requireUsage(to, VK_BUFFER_USAGE_TRANSFER_DST_BIT, "TRANSFER_DST");
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                            static_cast<VkDeviceSize>(from.bytes)};
  device_.api().vkCmdCopyBuffer(target_, bufferOf(from).handle, bufferOf(to).handle, 1, &region);
}

void VulkanCommands::zero(const Place& place) {
  device_.api().vkCmdFillBuffer(target_, bufferOf(place).handle, place.offset, place.boundBytes(), 0);
}

VkDescriptorSet VulkanCommands::allocateSet(const VulkanPipeline& pipeline) {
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

VkDescriptorSet VulkanCommands::describe(const VulkanPipeline& pipeline, std::span<const Place> places) {
  std::string key;
  appendBytes(key, reinterpret_cast<uintptr_t>(&pipeline));
  for (const Place& place : places) appendBytes(key, rangeOf(place, device_.limits()));
  if (const auto found = sets_.find(key); found != sets_.end()) return found->second;
  if (sets_.size() >= mostLavapipeSets && device_.adapter().has(Quirk::MapsEachSet)) {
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

void VulkanCommands::dispatch(const Pipeline& compiled, std::span<const Place> places,
                              std::span<const int64_t> sizes, const std::vector<int64_t>& grid) {
  const auto& pipeline = static_cast<const VulkanPipeline&>(compiled);
  const VulkanApi& api = device_.api();
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (std::cmp_greater(grid[axis], device_.limits().maxComputeWorkGroupCount[axis])) {
      throw ResourceError("it needs the grid ", grid,
                          ", which is too large for the device; use smaller inputs");
    }
  }
  std::string constants;
  api.vkCmdBindPipeline(target_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.pipeline.get());
  if (pipeline.access == BufferAccess::Addresses) {
    for (const Place& place : places) appendBytes(constants, place.buffer->address + place.offset);
  }
  if (!pipeline.bindings.empty()) {
    VkDescriptorSet set = describe(pipeline, places.last(pipeline.bindings.size()));
    api.vkCmdBindDescriptorSets(target_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout.get(), 0, 1, &set, 0,
                                nullptr);
  }
  if (const LoopWatch* watch = device_.loopWatch()) watch->bind(target_, pipeline.layout.get());
  for (const int64_t size : sizes) {
    constants.append(sizeof(int32_t), '\0');
    storeSize(size, &constants[constants.size() - sizeof(int32_t)]);
  }
  if (!constants.empty())
    api.vkCmdPushConstants(target_, pipeline.layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, constants.size(),
                           constants.data());
  api.vkCmdDispatch(target_, grid[0], grid[1], grid[2]);
}

void VulkanCommands::end() {
  order(device_.api(), target_, ours, queueAndHost);
  if (partsInUse_ > 0) check(device_.api().vkEndCommandBuffer(target_), "record commands");
}

void VulkanCommands::submit() {
  check(device_.api().vkResetFences(device_.handle(), 1, &fence_.get()), "reset a fence");
  device_.submit({parts_.data(), partsInUse_}, fence_.get());
  isRunning_ = true;
}

bool VulkanCommands::isDone() const {
  const VkResult status =
      isRunning_ ? device_.api().vkGetFenceStatus(device_.handle(), fence_.get()) : VK_SUCCESS;
  if (status != VK_NOT_READY) check(status, "ask whether the device is done");
  if (const LoopWatch* watch = device_.loopWatch(); watch && status == VK_SUCCESS) watch->check();
  return status == VK_SUCCESS;
}

void VulkanCommands::wait() {
  if (!isRunning_) return;
  check(device_.api().vkWaitForFences(device_.handle(), 1, &fence_.get(), VK_TRUE, UINT64_MAX),
        "wait for the device");
  isRunning_ = false;
  if (const LoopWatch* watch = device_.loopWatch()) watch->check();
}

bool VulkanCommands::isFull() const {
  return sets_.size() > setsBeforeFlush && device_.adapter().has(Quirk::MapsEachSet);
}

void VulkanCommands::timestamp(uint32_t index) {
  const VulkanApi& api = device_.api();
  const VkQueryPoolCreateInfo info{
      VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, 2, 0};
  if (timestamps_.get() == VK_NULL_HANDLE)
    timestamps_ = {device_, api.vkCreateQueryPool, api.vkDestroyQueryPool, info, "create timestamps"};
  if (index == 0) api.vkCmdResetQueryPool(target_, timestamps_.get(), 0, 2);
  const auto when = index == 0 ? VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT : VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
  api.vkCmdWriteTimestamp(target_, when, timestamps_.get(), index);
}

double VulkanCommands::elapsedMilliseconds() const {
  std::array<uint64_t, 2> ticks{};
  check(
      device_.api().vkGetQueryPoolResults(device_.handle(), timestamps_.get(), 0, 2, sizeof ticks,
                                          ticks.data(), 8, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
      "read timestamps");
  // A counter of under 64 bits may have wrapped around in between.
  const uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - device_.adapter().timestampBits));
  return static_cast<double>(elapsed) * device_.limits().timestampPeriod / 1e6;
}

}  // namespace kiln::runtime::vulkan
