#include "kiln/runtime/device.h"

#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

constexpr VkPipelineStageFlags deviceStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags deviceWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

uint32_t chooseMemoryType(const Device& device, uint32_t allowed, VkMemoryPropertyFlags needed,
                          VkMemoryPropertyFlags preferred) {
  VkPhysicalDeviceMemoryProperties memory{};
  device.api().vkGetPhysicalDeviceMemoryProperties(device.adapter().handle, &memory);
  for (const VkMemoryPropertyFlags flags : {needed | preferred, needed}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  throw ResourceError("the device has no suitable kind of memory");
}

}  // namespace

Device::Device(const Adapter& adapter) : adapter_(adapter) {
  FeatureChain features(adapter.properties);
  for (const auto& [name, flag] : features.byName())
    *flag = adapter.features.contains(name) ? VK_TRUE : VK_FALSE;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, adapter.queueFamily, 1, &priority};
  auto info = structure<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &features.core;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  check(api().vkCreateDevice(adapter.handle, &info, nullptr, &handle_), "open the device");
  api().vkGetDeviceQueue(handle_, adapter.queueFamily, 0, &queue_);
}

void Device::submit(VkCommandBuffer commands, VkFence fence) const {
  auto info = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.commandBufferCount = 1;
  info.pCommandBuffers = &commands;
  const std::scoped_lock lock(queueMutex_);
  check(api().vkQueueSubmit(queue_, 1, &info, fence), "submit work to the device");
}

DeviceBuffer::DeviceBuffer(const Device& device, int64_t size, Use use) : bytes(size) {
  const VulkanApi& api = device.api();
  if (std::cmp_greater(size, device.adapter().largestAllocation)) {
    throw ResourceError("the model needs ", size, " bytes in one piece, and the device allocates at most ",
                        device.adapter().largestAllocation, "; use smaller inputs");
  }
  const bool forKernels = use == Use::Kernels;
  const bool hasAddress = forKernels && device.adapter().features.contains("bufferDeviceAddress");
  auto info = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (forKernels) info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  if (hasAddress) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  buffer = {device, api.vkCreateBuffer, api.vkDestroyBuffer, info, "create a buffer"};

  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device.handle(), buffer.get(), &needs);
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT, 0};
  const uint32_t type =
      forKernels
          ? chooseMemoryType(device, needs.memoryTypeBits, 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
          : chooseMemoryType(device, needs.memoryTypeBits,
                             VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                             VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
  const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, hasAddress ? &flags : nullptr,
                                        needs.size, type};
  memory = {device, api.vkAllocateMemory, api.vkFreeMemory, allocation, "allocate memory"};
  check(api.vkBindBufferMemory(device.handle(), buffer.get(), memory.get(), 0), "bind memory");

  if (hasAddress) {
    const VkBufferDeviceAddressInfo query{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                          buffer.get()};
    address = api.vkGetBufferDeviceAddress(device.handle(), &query);
  }
  if (!forKernels) {
    void* pointer = nullptr;
    check(api.vkMapMemory(device.handle(), memory.get(), 0, VK_WHOLE_SIZE, 0, &pointer), "map memory");
    mapped = static_cast<char*>(pointer);
  }
}

Commands::Commands(const Device& device) : device_(device) {
  const VulkanApi& api = device.api();
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                     device.adapter().queueFamily};
  pool_ = {device, api.vkCreateCommandPool, api.vkDestroyCommandPool, pool, "create a command pool"};
  fence_ = {device, api.vkCreateFence, api.vkDestroyFence,
            structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO), "create a fence"};
  const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                         VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(api.vkAllocateCommandBuffers(device.handle(), &info, &buffer_), "allocate a command buffer");
}

void Commands::begin() {
  const auto info = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(device_.api().vkResetCommandPool(device_.handle(), pool_.get(), 0), "reset a command buffer");
  check(device_.api().vkBeginCommandBuffer(buffer_, &info), "record commands");
  barrier();
}

void Commands::barrier(VkPipelineStageFlags laterStages, VkAccessFlags laterAccess) const {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, deviceWrites, laterAccess};
  device_.api().vkCmdPipelineBarrier(buffer_, deviceStages, laterStages, 0, 1, &memory, 0, nullptr, 0,
                                     nullptr);
}

void Commands::barrier() const {
  barrier(deviceStages, deviceWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT);
}

void Commands::copy(const DeviceBuffer& from, int64_t fromOffset, const DeviceBuffer& to, int64_t toOffset,
                    int64_t bytes) const {
  const VkBufferCopy region{static_cast<VkDeviceSize>(fromOffset), static_cast<VkDeviceSize>(toOffset),
                            static_cast<VkDeviceSize>(bytes)};
  if (bytes > 0) device_.api().vkCmdCopyBuffer(buffer_, from.buffer.get(), to.buffer.get(), 1, &region);
}

void Commands::end() const {
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(device_.api().vkEndCommandBuffer(buffer_), "record commands");
}

void Commands::runAndWait() const {
  check(device_.api().vkResetFences(device_.handle(), 1, &fence_.get()), "reset a fence");
  device_.submit(buffer_, fence_.get());
  check(device_.api().vkWaitForFences(device_.handle(), 1, &fence_.get(), VK_TRUE, UINT64_MAX),
        "wait for the device");
}

}  // namespace kiln::runtime
