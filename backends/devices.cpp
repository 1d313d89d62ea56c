// Numbers the devices of the back ends that this build has. WebGPU's is in the list only if the user has
// asked for it, so an application that knows only Vulkan never meets it, and never loads wgpu-native.
#include "kiln/runtime.h"
#include "kiln/support/error.h"
#include "lib/runtime/device.h"
#include "lib/runtime/system/system.h"

#ifndef __EMSCRIPTEN__
#include "backends/vulkan/device/device.h"
#endif
#include "backends/webgpu/device/adapter.h"

namespace kiln::runtime {

#ifdef __EMSCRIPTEN__

size_t countDevices() { return 1; }
const DeviceInfo& describeDevice(size_t /*index*/) { return webgpu::findAdapter(); }
std::shared_ptr<const Device> openDevice(size_t /*index*/) { return webgpu::openAdapter(); }
size_t firstDeviceFor(ShaderLanguage /*language*/) { return 0; }

#else

#ifndef KILN_WEBGPU
static ResourceError builtWithoutWebGpu() {
  return ResourceError("this runtime was built without WebGPU; build it where CMake finds wgpu.h");
}
const DeviceInfo& webgpu::findAdapter() { throw builtWithoutWebGpu(); }
std::shared_ptr<const Device> webgpu::openAdapter() { throw builtWithoutWebGpu(); }
#endif

namespace {

bool isWebGpuFirst() { return isSetInEnvironment(webGpuBackendVariable); }

/// Returns null for the index of WebGPU's device.
const vulkan::Adapter* vulkanAdapterAt(size_t index) {
  if (index == KILN_WEBGPU_DEVICE || (isWebGpuFirst() && index == 0)) return nullptr;
  const std::vector<vulkan::Adapter>& adapters = vulkan::allAdapters();
  const size_t place = isWebGpuFirst() ? index - 1 : index;
  if (place < adapters.size()) return &adapters[place];
  if (countDevices() > 0)
    throw UsageError("there is no device ", index, "; they are numbered from 0 to ", countDevices() - 1);
  throw ResourceError(
      "there is no Vulkan 1.1 device; install your GPU's driver or Mesa's, which also runs on the CPU "
      "(mesa-vulkan-drivers in apt and dnf, mesa-lavapipe in conda-forge), or point VK_DRIVER_FILES at a "
      "driver's JSON file");
}

}  // namespace

size_t countDevices() { return vulkan::allAdapters().size() + (isWebGpuFirst() ? 1 : 0); }

const DeviceInfo& describeDevice(size_t index) {
  const vulkan::Adapter* adapter = vulkanAdapterAt(index);
  return adapter ? *adapter : webgpu::findAdapter();
}

std::shared_ptr<const Device> openDevice(size_t index) {
  const vulkan::Adapter* adapter = vulkanAdapterAt(index);
  return adapter ? std::make_shared<const vulkan::VulkanDevice>(*adapter) : webgpu::openAdapter();
}

size_t firstDeviceFor(ShaderLanguage language) {
  if (language == ShaderLanguage::Glsl) return isWebGpuFirst() && !vulkan::allAdapters().empty() ? 1 : 0;
  webgpu::findAdapter();
  return KILN_WEBGPU_DEVICE;
}

#endif

}  // namespace kiln::runtime
