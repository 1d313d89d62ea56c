// Numbers the devices of the back ends that this build has. WebGPU's comes after Vulkan's unless the user has
// asked for it, so an application that opens a Vulkan device never loads wgpu-native.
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
const DeviceInfo& webgpu::findAdapter() {
  throw ResourceError("this runtime was built without WebGPU; build it where CMake finds wgpu.h");
}
std::shared_ptr<const Device> webgpu::openAdapter() { return findAdapter(), nullptr; }
#endif

namespace {

bool isWebGpuFirst() { return isSetInEnvironment(webGpuBackendVariable); }

bool hasWebGpu() {
  static const bool isFound = [] {
    try {
      return webgpu::findAdapter(), true;
    } catch (const Error&) {
      return false;
    }
  }();
  return isFound;
}

/// Returns null for the index of WebGPU's device.
const vulkan::Adapter* vulkanAdapterAt(size_t index) {
  if (isWebGpuFirst() && index == 0) return nullptr;
  const std::vector<vulkan::Adapter>& adapters = vulkan::allAdapters();
  const size_t place = isWebGpuFirst() ? index - 1 : index;
  if (place < adapters.size()) return &adapters[place];
  if (index == adapters.size() && hasWebGpu()) return nullptr;
  if (countDevices() > 0)
    throw UsageError("there is no device ", index, "; they are numbered from 0 to ", countDevices() - 1);
  throw ResourceError(
      "there is no Vulkan 1.1 device; install your GPU's driver or Mesa's, which also runs on the CPU "
      "(mesa-vulkan-drivers in apt and dnf, mesa-lavapipe in conda-forge), or point VK_DRIVER_FILES at a "
      "driver's JSON file");
}

}  // namespace

size_t countDevices() {
  const size_t vulkanCount = vulkan::allAdapters().size();
  return isWebGpuFirst() || hasWebGpu() ? vulkanCount + 1 : vulkanCount;
}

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
  const size_t index = isWebGpuFirst() ? 0 : vulkan::allAdapters().size();
  webgpu::findAdapter();
  return index;
}

#endif

}  // namespace kiln::runtime
