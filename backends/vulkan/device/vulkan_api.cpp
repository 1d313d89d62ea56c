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
  const char* reason = "the driver refused";
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY) reason = "the host is out of memory";
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) reason = "the device is out of memory";
  if (result == VK_ERROR_DEVICE_LOST) {
    reason =
        "the device was lost, because the system reset it or it was removed; free everything that was made "
        "on "
        "it and open it again, and if that recurs, use smaller inputs";
  }
  throw ResourceError("cannot ", action, ": ", reason, " (VkResult ", static_cast<int>(result), ')');
}

}  // namespace kiln::runtime::vulkan
