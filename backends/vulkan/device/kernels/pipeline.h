#pragma once

#include "backends/vulkan/device/device.h"
#include "lib/bundle/bundle.h"

namespace kiln::runtime {

/// A kernel's code, compiled for a device.
struct Pipeline {
  Pipeline(const Device& device, const KernelCode& kernel);

  BufferAccess access;
  int64_t sizeCount;
  std::vector<VkDescriptorSetLayoutBinding> bindings;  ///< of its last so many buffers, in their order
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

/// Returns false, and does nothing, unless the file holds a whole cache from the same driver.
bool loadPipelineCache(const Device& device, const std::string& path);
void savePipelineCache(const Device& device, const std::string& path);

}  // namespace kiln::runtime
