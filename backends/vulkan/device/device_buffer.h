#pragma once

#include "backends/vulkan/device/memory_pool.h"

namespace kiln::runtime::vulkan {

struct VulkanBuffer : DeviceBuffer {
  VulkanBuffer(const VulkanDevice& device, int64_t size, Memory kind);
  /// Wraps the application's buffer, which is not destroyed.
  explicit VulkanBuffer(const kiln_vulkan_buffer& buffer);

  std::optional<MemoryPool::Lease> memory;
  Owned<VkBuffer> owned;
  VkBuffer handle = VK_NULL_HANDLE;
  VkBufferUsageFlags usage = 0;
};

inline const VulkanBuffer& bufferOf(const Place& place) {
  return static_cast<const VulkanBuffer&>(*place.buffer);
}

}  // namespace kiln::runtime::vulkan
