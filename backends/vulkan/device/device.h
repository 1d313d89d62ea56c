// An open device, and owners for the objects made on it.
#pragma once

#include <mutex>

#include "backends/vulkan/device/adapters.h"

namespace kiln::runtime {

class LoopWatch;

class Device {
 public:
  explicit Device(Adapter adapter);
  /// The application's, which is not destroyed.
  Device(Adapter adapter, VkDevice handle, VkQueue queue);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Adapter& adapter() const { return adapter_; }
  const VulkanApi& api() const { return *adapter_.api; }
  const VkPhysicalDeviceLimits& limits() const { return adapter_.properties.limits; }
  VkDevice handle() const { return handle_; }
  VkQueue queue() const { return queue_; }
  bool isAdopted() const { return !isOwned_; }

  // Any thread may call these.
  void submit(VkCommandBuffer commands, VkFence fence) const;
  std::recursive_mutex& queueMutex() const { return queueMutex_; }
  VkPipeline createPipeline(const VkComputePipelineCreateInfo& info) const;
  /// What the driver has compiled so far, and adding to that.
  std::string cacheData() const;
  void mergeCache(std::string_view data) const;
  /// Null unless the driver needs one.
  const LoopWatch* loopWatch() const;

 private:
  /// Made when first needed. The mutex must be held.
  VkPipelineCache cache() const;

  Adapter adapter_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  bool isOwned_ = true;
  mutable std::recursive_mutex queueMutex_;
  mutable std::mutex cacheMutex_;
  mutable VkPipelineCache cache_ = VK_NULL_HANDLE;
  mutable std::mutex watchMutex_;
  mutable std::unique_ptr<const LoopWatch> loopWatch_;
};

/// Destroys a Vulkan object. The device must outlive it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(const Device& device, Handle handle, Destroy destroy)
      : device_(device.handle()), handle_(handle), destroy_(destroy) {}
  template <typename Create, typename Info>
  Owned(const Device& device, Create create, Destroy destroy, const Info& info, const char* action)
      : device_(device.handle()) {
    check(create(device_, &info, nullptr, &handle_), action);
    destroy_ = destroy;
  }
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_) destroy_(device_, handle_, nullptr);
  }

  const Handle& get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

}  // namespace kiln::runtime
