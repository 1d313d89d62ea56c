// Finding the machine's Vulkan devices.
#pragma once

#include "backends/vulkan/device/quirks.h"
#include "backends/vulkan/device/vulkan_api.h"
#include "kiln/runtime_vulkan.h"
#include "lib/runtime/device.h"

namespace kiln::runtime::vulkan {

/// Rows, columns and depth.
using MatrixShape = std::array<uint32_t, 3>;

/// A physical device, and what it offers.
struct Adapter : DeviceInfo {
  std::shared_ptr<const VulkanApi> api;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  std::vector<MatrixShape> matrixShapes;
  std::vector<uint32_t> preservedWidths;  ///< see float_controls.h
  uint32_t queueFamily = 0;
  uint32_t timestampBits = 0;
  DriverIdentity identity;

  bool has(Quirk quirk) const { return identity.has(quirk); }
};

/// An application's device, which offers only what it was created with. Throws UsageError.
Adapter adoptedAdapter(const kiln_vulkan_device& handles, const VkDeviceCreateInfo* creation);

/// Found once, best first: GPUs, then the fallback, then other software devices.
const std::vector<Adapter>& allAdapters();

}  // namespace kiln::runtime::vulkan
