#pragma once

#include "backends/vulkan/device/device.h"

namespace kiln::runtime {

/// A command buffer that is recorded once and run any number of times. What it holds comes after all earlier
/// work on the queue and before all later work, the application's and the host's included.
class Commands {
 public:
  explicit Commands(const Device& device);
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands() { settle(); }

  /// Discards what was recorded. If `external` is given, the commands go there and cannot be submitted.
  void begin(VkCommandBuffer external = VK_NULL_HANDLE);
  VkCommandBuffer handle() const { return target_; }
  bool isExternal() const { return target_ != own_; }
  /// Orders all earlier copies and kernels before all later ones.
  void barrier() const;
  void end() const;

  void submit();
  bool isDone() const;
  void wait();
  /// Waits, for a destructor.
  void settle() noexcept;

 private:
  const Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer own_ = VK_NULL_HANDLE;
  VkCommandBuffer target_ = VK_NULL_HANDLE;
  bool isRunning_ = false;
};

}  // namespace kiln::runtime
