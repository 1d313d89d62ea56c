#include "backends/vulkan/device/device_buffer.h"

#include <algorithm>
#include <utility>

#include "kiln/support/error.h"
#include "lib/plan/memory_plan.h"

namespace kiln::runtime {
namespace {

constexpr int64_t smallestBlock = 16 << 10;
constexpr int64_t largestSharedBlock = 256 << 20;
constexpr VkBufferUsageFlags everyUsage =
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
    VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT |
    VK_BUFFER_USAGE_INDEX_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;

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

DeviceBuffer::DeviceBuffer(const Device& device, int64_t size, Use use) : bytes(size) {
  const VulkanApi& api = device.api();
  if (std::cmp_greater(size, device.adapter().largestAllocation)) {
    throw ResourceError("it needs ", size, " bytes in one piece, and the device allocates at most ",
                        device.adapter().largestAllocation, "; use smaller inputs");
  }
  const bool forKernels = use == Use::Kernels;
  const bool hasAddress = device.adapter().offer.features.contains("bufferDeviceAddress");
  auto info = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = everyUsage;
  if (hasAddress) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  owned = {device, api.vkCreateBuffer, api.vkDestroyBuffer, info, "create a buffer"};
  handle = owned.get();
  usage = info.usage;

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

int64_t Place::boundBytes() const { return bytes == 0 ? 8 : (bytes + 3) / 4 * 4; }

bool Place::meets(const Place& other) const {
  return buffer->handle == other.buffer->handle && offset < other.offset + other.boundBytes() &&
         other.offset < offset + boundBytes();
}

int64_t roomToGrow(const Device& device, int64_t held, int64_t needed) {
  const int64_t spare = held + held / 4;
  return std::cmp_less(spare, device.adapter().largestAllocation) ? std::max(needed, spare) : needed;
}

void Scratch::reset() {
  // One block will serve the same requests next time.
  if (blocks_.size() > 1) {
    blocks_.clear();
    nextBlock_ = std::min(roomToGrow(device_, asked_, asked_), largestSharedBlock);
  }
  used_ = asked_ = 0;
}

Place Scratch::take(int64_t bytes) {
  const int64_t room = paddedSize(bytes);
  if (blocks_.empty() || used_ + room > blocks_.back().bytes) {
    blocks_.emplace_back(device_, std::max({room, nextBlock_, smallestBlock}), use_);
    used_ = nextBlock_ = 0;
  }
  asked_ += room;
  return {&blocks_.back(), std::exchange(used_, used_ + room), bytes};
}

int64_t Scratch::deviceBytes() const {
  int64_t bytes = 0;
  for (const DeviceBuffer& block : blocks_) bytes += block.bytes;
  return bytes;
}

}  // namespace kiln::runtime
