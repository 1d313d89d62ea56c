// An open device, and owners for the objects made on it.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "backends/vulkan/device/adapters.h"
#include "backends/vulkan/device/worker_threads.h"

namespace kiln::runtime::vulkan {

class LoopWatch;
class MemoryPool;

class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(const Adapter& adapter);
  /// Uses the application's device, which is not destroyed.
  VulkanDevice(Adapter adapter, VkDevice handle, VkQueue queue);
  ~VulkanDevice() override;

  const DeviceInfo& info() const override { return adapter_; }
  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes, Memory memory) const override;
  std::unique_ptr<Pipeline> compile(const KernelCode& kernel) const override;
  std::unique_ptr<Commands> createCommands() const override;
  bool loadCache(const std::string& path) const override;
  void saveCache(const std::string& path) const override;

  const Adapter& adapter() const { return adapter_; }
  const VulkanApi& api() const { return *adapter_.api; }
  const VkPhysicalDeviceLimits& limits() const { return adapter_.properties.limits; }
  VkDevice handle() const { return handle_; }
  VkQueue queue() const { return queue_; }
  bool hasAddresses() const { return adapter_.offer.features.contains("bufferDeviceAddress"); }
  MemoryPool& memoryPool() const { return *memoryPool_; }

  /// Makes a submission of each command buffer. The fence is signalled when the last is done.
  void submit(std::span<const VkCommandBuffer> commands, VkFence fence) const;
  std::recursive_mutex& queueMutex() const { return queueMutex_; }
  VkPipeline createPipeline(const VkComputePipelineCreateInfo& info) const;
  /// Null unless the driver needs one.
  const LoopWatch* loopWatch() const;

 private:
  /// Creates the cache on first use.
  VkPipelineCache cache() const;
  std::string cacheData() const;

  Adapter adapter_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::recursive_mutex queueMutex_;
  mutable WorkerThreads workers_;  ///< guarded by `queueMutex_`
  std::unique_ptr<MemoryPool> memoryPool_;
  /// Threads may compile into the cache together, but not while it is read or merged into.
  mutable std::shared_mutex cacheMutex_;
  mutable std::mutex creationMutex_;  ///< for the two members that are made on first use
  mutable VkPipelineCache cache_ = VK_NULL_HANDLE;
  mutable std::unique_ptr<const LoopWatch> loopWatch_;
};

/// Destroys a Vulkan object. The device must outlive it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(const VulkanDevice& device, Handle handle, Destroy destroy)
      : device_(device.handle()), handle_(handle), destroy_(destroy) {}
  template <typename Create, typename Info>
  Owned(const VulkanDevice& device, Create create, Destroy destroy, const Info& info, const char* action)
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

}  // namespace kiln::runtime::vulkan
