// Finding the machine's Vulkan devices.
#pragma once

#include <memory>

#include "kiln/bundle/bundle.h"
#include "kiln/runtime/vulkan_api.h"

namespace kiln::runtime {

/// A physical device, and what it offers.
struct Adapter {
  std::shared_ptr<const VulkanApi> api;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  std::string driver;
  std::set<std::string> features;
  std::string featureList;
  uint32_t subgroupSize = 0;
  uint64_t largestAllocation = 0;
  uint32_t queueFamily = 0;
  bool hasTimestamps = false;
  bool isFallback = false;

  /// What the device lacks, in words. Empty if it can run the bundle.
  std::vector<std::string> missing(const DeviceNeeds& needs) const;
};

/// The optional features that bundles use, chained for a query or for creating a device.
struct FeatureChain {
  VkPhysicalDeviceFeatures2 core{};
  VkPhysicalDeviceVulkan11Features version11{};
  VkPhysicalDeviceVulkan12Features version12{};

  explicit FeatureChain(const VkPhysicalDeviceProperties& properties);
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;
  std::map<std::string, VkBool32*> byName();
};

/// Found once, best first: GPUs, then the fallback, then other software devices.
const std::vector<Adapter>& allAdapters();
/// Throws ResourceError if there is no device at all, and UsageError if the index is wrong.
const Adapter& adapterAt(size_t index);

}  // namespace kiln::runtime
