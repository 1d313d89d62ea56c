#pragma once

#include "backends/vulkan/device/device.h"

namespace kiln::runtime::vulkan {

struct VulkanPipeline : Pipeline {
  VulkanPipeline(const VulkanDevice& device, const KernelCode& kernel);

  std::vector<VkDescriptorSetLayoutBinding> bindings;  ///< for the kernel's last buffers, in order
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

}  // namespace kiln::runtime::vulkan
