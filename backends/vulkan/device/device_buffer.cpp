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

}  // namespace

VulkanBuffer::VulkanBuffer(const VulkanDevice& device, int64_t size, Memory kind) {
  const VulkanApi& api = device.api();
  if (std::cmp_greater(size, device.adapter().largestAllocation)) {
    throw ResourceError("it needs ", size, " bytes in one piece, and the device allocates at most ",
                        device.adapter().largestAllocation, "; use smaller inputs");
  }
  const bool hasAddress = device.hasAddresses();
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
  const MemoryPool::Lease& lease = memory.emplace(device.memoryPool(), needs, kind);
  check(api.vkBindBufferMemory(device.handle(), handle, lease.memory(), lease.offset()), "bind memory");
  isOnHost = kind == Memory::Host;
  if (isOnHost || device.info().sharesHostMemory) mapped = lease.mapped();

  if (hasAddress) {
    const VkBufferDeviceAddressInfo query{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, handle};
    address = api.vkGetBufferDeviceAddress(device.handle(), &query);
  }
}

VulkanBuffer::VulkanBuffer(const kiln_vulkan_buffer& buffer) : handle(buffer.buffer), usage(buffer.usage) {
  id = std::bit_cast<uint64_t>(handle);
  bytes = static_cast<int64_t>(buffer.offset + buffer.bytes);
  canBind = (usage & VK_BUFFER_USAGE_STORAGE_BUFFER_BIT) != 0;
}

}  // namespace kiln::runtime::vulkan
