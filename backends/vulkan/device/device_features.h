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
  // Vulkan 1.1 has these four in place of the two above.
  VkPhysicalDevice16BitStorageFeatures storage16{};
  VkPhysicalDevice8BitStorageFeatures storage8{};
  VkPhysicalDeviceShaderFloat16Int8Features smallTypes{};
  VkPhysicalDeviceVariablePointersFeatures pointers{};
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dotProducts{};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomicFloats{};
  VkPhysicalDeviceShaderAtomicFloat2FeaturesEXT moreAtomicFloats{};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroupSizes{};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{};
#endif
  std::vector<const char*> extensions;
};

std::set<std::string> extensionsOf(const VulkanApi& api, VkPhysicalDevice device);
/// The features that are on in a chain of structures.
std::set<std::string> featuresIn(const void* chain);
std::set<std::string> featuresEnabledBy(const VkDeviceCreateInfo& creation);
std::set<std::string> subgroupFeatures(const VkPhysicalDeviceSubgroupProperties& subgroups);

}  // namespace kiln::runtime::vulkan
