// The optional features that bundles use, and where Vulkan's structures keep each.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "backends/vulkan/device/vulkan_api.h"

namespace kiln::runtime::vulkan {

/// The features that a device has among those, chained as vkCreateDevice takes them.
struct FeatureChain {
  FeatureChain(const VulkanApi& api, VkPhysicalDevice device, uint32_t apiVersion);
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;

  VkPhysicalDeviceFeatures2 core{};
  VkPhysicalDeviceVulkan11Features version11{};
  VkPhysicalDeviceVulkan12Features version12{};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomicFloats{};
  VkPhysicalDeviceShaderAtomicFloat2FeaturesEXT moreAtomicFloats{};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroupSizes{};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{};
#endif
  std::vector<const char*> extensions;
};

/// The features that are on in a chain of structures.
std::set<std::string> featuresIn(const void* chain);
std::set<std::string> featuresEnabledBy(const VkDeviceCreateInfo& creation);
std::set<std::string> subgroupFeatures(const VkPhysicalDeviceSubgroupProperties& subgroups);

}  // namespace kiln::runtime::vulkan
