// Finding the machine's Vulkan devices.
#pragma once

#include <array>
#include <memory>

#include "backends/vulkan/device/vulkan_api.h"
#include "kiln/runtime_vulkan.h"
#include "lib/plan/target.h"

namespace kiln::runtime {

/// Rows, columns and depth.
using MatrixShape = std::array<uint32_t, 3>;

/// A physical device, and what it offers.
struct Adapter {
  std::shared_ptr<const VulkanApi> api;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  std::string driver;
  DeviceNeeds offer;
  std::vector<MatrixShape> matrixShapes;
  std::vector<uint32_t> preservedWidths;  ///< see float_controls.h
  std::string featureList;
  std::string targetList;  ///< the fastest first
  uint64_t largestAllocation = 0;
  uint32_t queueFamily = 0;
  bool hasTimestamps = false;
  bool isFallback = false;
  int64_t lavapipeRelease = 0;  ///< Mesa's major version, or 0 for another driver

  /// See loop_watch.h.
  bool mayCutLoopsShort() const { return lavapipeRelease > 0 && lavapipeRelease < 26; }
  /// The driver takes minutes to compile the kernels of the target `cpu`, and runs them slower than any
  /// other.
  bool isTooOldForCpuTarget() const { return lavapipeRelease > 0 && lavapipeRelease < 23; }
};

/// An application's device, which offers only what it was created with. Throws UsageError.
Adapter adoptedAdapter(const kiln_vulkan_device& handles, const VkDeviceCreateInfo* creation);

/// Found once, best first: GPUs, then the fallback, then other software devices.
const std::vector<Adapter>& allAdapters();
/// Throws ResourceError if there is no device at all, and UsageError if the index is wrong.
const Adapter& adapterAt(size_t index);

}  // namespace kiln::runtime
