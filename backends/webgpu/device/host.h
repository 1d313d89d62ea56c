// What differs between wgpu-native and a browser: how a device is found, how it reports errors, and how the
// runtime waits for it. host_native.cpp and host_browser.cpp each define all of this.
#pragma once

#include <atomic>

#include "backends/webgpu/device/webgpu_api.h"
#include "lib/runtime/device.h"

namespace kiln::runtime::webgpu {

Owned<WGPUDevice> requestDevice();
/// The entry point is `main`.
Owned<WGPUComputePipeline> createPipeline(WGPUDevice device, WGPUPipelineLayout layout,
                                          const std::string& source);
/// Throws ResourceError if any of this thread's calls has failed since the last check.
void check(const char* action);

enum class Mapping : uint8_t { Pending, Mapped, Failed, Delivered };

/// Asks to read the start of the buffer. `poll` updates `state` once all earlier work is done.
void startMapping(WGPUBuffer buffer, size_t bytes, std::atomic<Mapping>& state);
/// If `waits` is set, it blocks until a mapping may have finished.
void poll(WGPUDevice device, bool waits);

}  // namespace kiln::runtime::webgpu
