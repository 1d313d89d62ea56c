#include "backends/vulkan/device/vulkan_api.h"

#include "kiln/support/error.h"

namespace kiln::runtime::vulkan {

VulkanApi::VulkanApi(PFN_vkGetInstanceProcAddr find, VkInstance owner)
    : vkGetInstanceProcAddr(find), instance(owner) {
#define KILN_LOAD(name) name = reinterpret_cast<PFN_##name>(find(instance, #name));
  KILN_VULKAN_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
}

void VulkanApi::useAddressExtension() {
  vkGetBufferDeviceAddress = reinterpret_cast<PFN_vkGetBufferDeviceAddress>(
      vkGetInstanceProcAddr(instance, "vkGetBufferDeviceAddressKHR"));
}

void check(VkResult result, const char* action) {
  if (result == VK_SUCCESS) return;
  const char* reason = result == VK_ERROR_OUT_OF_HOST_MEMORY     ? "the host is out of memory"
                       : result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? "the device is out of memory"
                       : result == VK_ERROR_DEVICE_LOST          ? "the device was lost"
                                                                 : "the driver refused";
  throw ResourceError("cannot ", action, ": ", reason, " (VkResult ", static_cast<int>(result), ')');
}

}  // namespace kiln::runtime::vulkan
