// An older lavapipe gives all the loops of a shader 65,535 iterations between them, and silently leaves every
// loop early after that. On such a driver each kernel ends with a short loop of its own, and raises a flag if
// that one is cut short. So only a run that was really affected is refused.
#pragma once

#include "backends/vulkan/device/device_buffer.h"

namespace kiln::runtime::vulkan {

class LoopWatch {
 public:
  explicit LoopWatch(const VulkanDevice& device);

  /// Adds the last loop to a SPIR-V module. Its flag is in the descriptor set 1.
  static void instrument(std::vector<uint32_t>& module);
  VkDescriptorSetLayout layout() const { return layout_.get(); }
  void bind(VkCommandBuffer commands, VkPipelineLayout pipelineLayout) const;

  /// Throws ResourceError if any kernel on the device has been cut short. The error is permanent, like a lost
  /// device, because wrong values may be in any state or ndarray by now.
  void check() const;

 private:
  const VulkanDevice& device_;
  VulkanBuffer flag_;
  Owned<VkDescriptorSetLayout> layout_;
  Owned<VkDescriptorPool> pool_;
  VkDescriptorSet set_ = VK_NULL_HANDLE;
};

}  // namespace kiln::runtime::vulkan
