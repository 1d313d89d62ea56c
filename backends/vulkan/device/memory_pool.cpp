#include "backends/vulkan/device/memory_pool.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln::runtime::vulkan {
namespace {

constexpr VkDeviceSize sharedBlockBytes = 16 << 20;
constexpr VkMemoryPropertyFlags mappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

}  // namespace

MemoryPool::MemoryPool(const VulkanDevice& device) : device_(device) {
  device.api().vkGetPhysicalDeviceMemoryProperties(device.adapter().handle, &properties_);
}

// The last choice for a kernel's memory is the host's, since running slowly is better than failing.
std::vector<uint32_t> MemoryPool::rankTypes(uint32_t allowed, Memory kind) const {
  constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  const auto choices =
      kind == Memory::Host
          ? std::vector{mappable | cached, mappable}
          : std::vector{device_.info().sharesHostMemory ? local | mappable : local, local, 0U};
  std::vector<uint32_t> types;
  for (const VkMemoryPropertyFlags wanted : choices) {
    for (uint32_t type = 0; type < properties_.memoryTypeCount; ++type) {
      // Any other flag needs a feature that kiln does not enable.
      const VkMemoryPropertyFlags flags = properties_.memoryTypes[type].propertyFlags;
      if ((allowed >> type & 1U) != 0 && (flags & wanted) == wanted &&
          (flags & ~(local | mappable | cached)) == 0 && std::ranges::count(types, type) == 0)
        types.push_back(type);
    }
  }
  if (types.empty()) throw ResourceError("the device has no suitable kind of memory");
  return types;
}

VkResult MemoryPool::addBlock(uint32_t type, VkDeviceSize bytes) {
  const VulkanApi& api = device_.api();
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT, 0};
  const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  device_.hasAddresses() ? &flags : nullptr, bytes, type};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  const VkResult result = api.vkAllocateMemory(device_.handle(), &info, nullptr, &memory);
  if (result != VK_SUCCESS) return result;
  Block block{type, bytes, {device_, memory, api.vkFreeMemory}};
  if ((properties_.memoryTypes[type].propertyFlags & mappable) == mappable) {
    void* pointer = nullptr;
    check(api.vkMapMemory(device_.handle(), memory, 0, VK_WHOLE_SIZE, 0, &pointer), "map memory");
    block.mapped = static_cast<char*>(pointer);
  }
  blocks_.push_back(std::move(block));
  return VK_SUCCESS;
}

bool MemoryPool::Lease::takeFrom(Block& block, const VkMemoryRequirements& needs) {
  if (block.bytes - block.takenBytes < needs.size) return false;
  // The search runs from the end, where there usually is room.
  VkDeviceSize limit = block.bytes;
  for (auto before = block.taken.rbegin();; limit = before++->first) {
    const bool isFirst = before == block.taken.rend();
    offset_ = isFirst ? 0 : (before->second + needs.alignment - 1) / needs.alignment * needs.alignment;
    if (offset_ + needs.size <= limit) break;
    if (isFirst) return false;
  }
  block.taken[offset_] = offset_ + needs.size;
  block.takenBytes += needs.size;
  block_ = &block;
  return true;
}

MemoryPool::Lease::Lease(MemoryPool& pool, const VkMemoryRequirements& needs, Memory kind) : pool_(pool) {
  const std::scoped_lock lock(pool.mutex_);
  const bool isSmall = needs.size <= sharedBlockBytes / 2;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : pool.rankTypes(needs.memoryTypeBits, kind)) {
    for (Block& block : pool.blocks_) {
      if (isSmall && block.bytes == sharedBlockBytes && block.type == type && takeFrom(block, needs)) return;
    }
    result = pool.addBlock(type, isSmall ? sharedBlockBytes : needs.size);
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  check(result, "allocate memory");
  takeFrom(pool.blocks_.back(), needs);
}

MemoryPool::Lease::~Lease() {
  const std::scoped_lock lock(pool_.mutex_);
  block_->takenBytes -= block_->taken.extract(offset_).mapped() - offset_;
  // One empty block of each type is kept, or every transfer would allocate its staging memory anew.
  const auto isSpare = [&](const Block& other) { return other.type == block_->type && other.taken.empty(); };
  if (isSpare(*block_) &&
      (block_->bytes != sharedBlockBytes || std::ranges::count_if(pool_.blocks_, isSpare) > 1))
    pool_.blocks_.remove_if([&](const Block& other) { return &other == block_; });
}

}  // namespace kiln::runtime::vulkan
