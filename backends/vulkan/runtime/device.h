// An open device, and owners for the objects made on it.
#pragma once

#include <mutex>

#include "kiln/runtime/adapters.h"

namespace kiln::runtime {

class Device {
 public:
  explicit Device(const Adapter& adapter);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() { api().vkDestroyDevice(handle_, nullptr); }

  const Adapter& adapter() const { return adapter_; }
  const VulkanApi& api() const { return *adapter_.api; }
  VkDevice handle() const { return handle_; }
  /// Any thread may call this.
  void submit(VkCommandBuffer commands, VkFence fence) const;

 private:
  const Adapter& adapter_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queueMutex_;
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

struct DeviceBuffer {
  enum class Use : uint8_t { Kernels, Staging };

  DeviceBuffer() = default;
  DeviceBuffer(const Device& device, int64_t size, Use use);

  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  int64_t bytes = 0;
  VkDeviceAddress address = 0;  ///< if it is for kernels, and the device has addresses
  char* mapped = nullptr;       ///< if it is for staging
};

/// A command buffer that is recorded once and run any number of times.
class Commands {
 public:
  explicit Commands(const Device& device);

  /// Discards what was recorded.
  void begin();
  VkCommandBuffer handle() const { return buffer_; }
  /// Orders all earlier copies and kernels, of earlier submissions too, before all later ones.
  void barrier() const;
  void copy(const DeviceBuffer& from, int64_t fromOffset, const DeviceBuffer& to, int64_t toOffset,
            int64_t bytes) const;
  /// Also makes what was copied visible to the host.
  void end() const;
  void runAndWait() const;

 private:
  void barrier(VkPipelineStageFlags laterStages, VkAccessFlags laterAccess) const;

  const Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
};

}  // namespace kiln::runtime
