// Vulkan's entry points. The loader is opened at run time, so that nothing has to link it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace kiln::runtime::vulkan {

// clang-format off
#define KILN_VULKAN_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory) X(vkBeginCommandBuffer) \
  X(vkBindBufferMemory) X(vkCmdBindDescriptorSets) X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) \
  X(vkCmdPipelineBarrier) X(vkCmdPushConstants) X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) \
  X(vkCreateBuffer) X(vkCreateCommandPool) X(vkCreateComputePipelines) X(vkCreateDescriptorPool) \
  X(vkCreateDescriptorSetLayout) X(vkCreateDevice) X(vkCreateFence) X(vkCreatePipelineLayout) \
  X(vkCreateQueryPool) X(vkCreateShaderModule) X(vkDestroyBuffer) X(vkDestroyCommandPool) \
  X(vkDestroyDescriptorPool) X(vkDestroyDescriptorSetLayout) X(vkDestroyDevice) X(vkDestroyFence) \
  X(vkDestroyPipeline) X(vkDestroyPipelineLayout) X(vkDestroyQueryPool) X(vkDestroyShaderModule) \
  X(vkEndCommandBuffer) X(vkEnumeratePhysicalDevices) X(vkFreeMemory) X(vkGetBufferDeviceAddress) \
  X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2) \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkGetQueryPoolResults) X(vkMapMemory) X(vkQueueSubmit) \
  X(vkCmdFillBuffer) X(vkResetCommandPool) X(vkResetDescriptorPool) \
  X(vkResetFences) X(vkUpdateDescriptorSets) X(vkWaitForFences) X(vkGetFenceStatus) \
  X(vkCreatePipelineCache) X(vkDestroyPipelineCache) X(vkGetPipelineCacheData) X(vkMergePipelineCaches) \
  X(vkEnumerateDeviceExtensionProperties) X(vkQueueWaitIdle)
// clang-format on

struct VulkanApi {
#define KILN_DECLARE(name) PFN_##name name = nullptr;
  KILN_VULKAN_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE

  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr;
  VkInstance instance;

  VulkanApi(PFN_vkGetInstanceProcAddr find, VkInstance owner);
  /// For a device that has addresses from the extension, and not from Vulkan 1.2.
  void useAddressExtension();
};

/// Throws ResourceError unless the call succeeded. `action` completes "cannot ...".
void check(VkResult result, const char* action);

/// A zeroed structure with its type set.
template <typename Structure>
Structure structure(VkStructureType type) {
  Structure value{};  // NOLINT(bugprone-invalid-enum-default-initialization): Vulkan wants zeros
  value.sType = type;
  return value;
}

}  // namespace kiln::runtime::vulkan
