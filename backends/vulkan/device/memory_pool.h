// Vulkan promises only 4,096 allocations, and each is slow. So small buffers share blocks of memory.
#pragma once

#include <list>
#include <mutex>

#include "backends/vulkan/device/device.h"

namespace kiln::runtime::vulkan {

/// Any thread may use it.
class MemoryPool {
 public:
  struct Block {
    uint32_t type = 0;
    VkDeviceSize bytes = 0;
    Owned<VkDeviceMemory> memory;
    char* mapped = nullptr;  ///< null unless the host can use the memory
    /// The end of each range in use, by its start. Giving one back then needs no memory, and cannot fail.
    std::map<VkDeviceSize, VkDeviceSize> taken{};
    VkDeviceSize takenBytes = 0;
  };
  /// Holds a range of a block. The pool must outlive it.
  class Lease {
   public:
    Lease(MemoryPool& pool, const VkMemoryRequirements& needs, Memory kind);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    VkDeviceMemory memory() const { return block_->memory.get(); }
    VkDeviceSize offset() const { return offset_; }
    char* mapped() const { return block_->mapped ? block_->mapped + offset_ : nullptr; }

   private:
    bool takeFrom(Block& block, const VkMemoryRequirements& needs);

    MemoryPool& pool_;
    Block* block_ = nullptr;
    VkDeviceSize offset_ = 0;
  };

  explicit MemoryPool(const VulkanDevice& device);

 private:
  std::vector<uint32_t> rankTypes(uint32_t allowed, Memory kind) const;
  VkResult addBlock(uint32_t type, VkDeviceSize bytes);

  const VulkanDevice& device_;
  VkPhysicalDeviceMemoryProperties properties_{};
  std::mutex mutex_;
  std::list<Block> blocks_;
};

}  // namespace kiln::runtime::vulkan
