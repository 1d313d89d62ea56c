#pragma once

#include "backends/vulkan/device/device.h"

namespace kiln::runtime::vulkan {

struct VulkanPipeline : Pipeline {
  VulkanPipeline(const VulkanDevice& device, const KernelCode& kernel);

  std::vector<VkDescriptorSetLayoutBinding> bindings;  ///< of its last so many buffers, in their order
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

}  // namespace kiln::runtime::vulkan
