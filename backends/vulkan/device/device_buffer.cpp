#include "backends/vulkan/device/device_buffer.h"

#include <bit>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime::vulkan {
namespace {

constexpr VkBufferUsageFlags everyUsage =
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
    VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT |
    VK_BUFFER_USAGE_INDEX_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;

uint32_t chooseMemoryType(const VulkanDevice& device, uint32_t allowed, VkMemoryPropertyFlags needed,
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

VulkanBuffer::VulkanBuffer(const VulkanDevice& device, int64_t size, Memory kind) {
  const VulkanApi& api = device.api();
  if (std::cmp_greater(size, device.adapter().largestAllocation)) {
    throw ResourceError("it needs ", size, " bytes in one piece, and the device allocates at most ",
                        device.adapter().largestAllocation, "; use smaller inputs");
  }
  const bool forKernels = kind == Memory::Device;
  const bool hasAddress = device.adapter().offer.features.contains("bufferDeviceAddress");
  auto info = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = everyUsage;
  if (hasAddress) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  owned = {device, api.vkCreateBuffer, api.vkDestroyBuffer, info, "create a buffer"};
  handle = owned.get();
  usage = info.usage;
  id = std::bit_cast<uint64_t>(handle);
  bytes = size;

  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device.handle(), handle, &needs);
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
  check(api.vkBindBufferMemory(device.handle(), handle, memory.get(), 0), "bind memory");

  if (hasAddress) {
    const VkBufferDeviceAddressInfo query{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, handle};
    address = api.vkGetBufferDeviceAddress(device.handle(), &query);
  }
  if (!forKernels) {
    void* pointer = nullptr;
    check(api.vkMapMemory(device.handle(), memory.get(), 0, VK_WHOLE_SIZE, 0, &pointer), "map memory");
    mapped = static_cast<char*>(pointer);
  }
}

VulkanBuffer::VulkanBuffer(const kiln_vulkan_buffer& buffer) : handle(buffer.buffer), usage(buffer.usage) {
  id = std::bit_cast<uint64_t>(handle);
  bytes = static_cast<int64_t>(buffer.offset + buffer.bytes);
  canBind = (usage & VK_BUFFER_USAGE_STORAGE_BUFFER_BIT) != 0;
}

}  // namespace kiln::runtime::vulkan
