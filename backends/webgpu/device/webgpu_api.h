// The functions of webgpu.h that are the same in wgpu-native's header and in Emscripten's.
#pragma once

#include <memory>

#ifdef __EMSCRIPTEN__
#include <webgpu/webgpu.h>
#else
#include <webgpu.h>
#endif

// clang-format off
#define KILN_WEBGPU_FUNCTIONS(F) \
  F(wgpuBindGroupLayoutRelease) F(wgpuBindGroupRelease) F(wgpuBufferDestroy) \
  F(wgpuBufferGetConstMappedRange) F(wgpuBufferRelease) F(wgpuBufferUnmap) F(wgpuCommandBufferRelease) \
  F(wgpuCommandEncoderBeginComputePass) F(wgpuCommandEncoderClearBuffer) \
  F(wgpuCommandEncoderCopyBufferToBuffer) F(wgpuCommandEncoderFinish) F(wgpuCommandEncoderRelease) \
  F(wgpuComputePassEncoderDispatchWorkgroups) F(wgpuComputePassEncoderEnd) \
  F(wgpuComputePassEncoderRelease) F(wgpuComputePassEncoderSetBindGroup) \
  F(wgpuComputePassEncoderSetPipeline) F(wgpuComputePipelineRelease) F(wgpuDeviceCreateBindGroup) \
  F(wgpuDeviceCreateBindGroupLayout) F(wgpuDeviceCreateBuffer) F(wgpuDeviceCreateCommandEncoder) \
  F(wgpuDeviceCreateComputePipeline) F(wgpuDeviceCreatePipelineLayout) F(wgpuDeviceCreateShaderModule) \
  F(wgpuDeviceGetQueue) F(wgpuDeviceRelease) F(wgpuPipelineLayoutRelease) F(wgpuQueueRelease) \
  F(wgpuQueueSubmit) F(wgpuQueueWriteBuffer) F(wgpuShaderModuleRelease)
// clang-format on

namespace kiln::runtime::webgpu {

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare
#define KILN_DECLARE(name) decltype(&::name) name = nullptr;
  KILN_WEBGPU_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// It may be used once an adapter has been found.
const Api& api();

struct Release {
  void operator()(WGPUBindGroup handle) const { api().wgpuBindGroupRelease(handle); }
  void operator()(WGPUBindGroupLayout handle) const { api().wgpuBindGroupLayoutRelease(handle); }
  void operator()(WGPUCommandBuffer handle) const { api().wgpuCommandBufferRelease(handle); }
  void operator()(WGPUCommandEncoder handle) const { api().wgpuCommandEncoderRelease(handle); }
  void operator()(WGPUComputePassEncoder handle) const { api().wgpuComputePassEncoderRelease(handle); }
  void operator()(WGPUComputePipeline handle) const { api().wgpuComputePipelineRelease(handle); }
  void operator()(WGPUDevice handle) const { api().wgpuDeviceRelease(handle); }
  void operator()(WGPUPipelineLayout handle) const { api().wgpuPipelineLayoutRelease(handle); }
  void operator()(WGPUQueue handle) const { api().wgpuQueueRelease(handle); }
  void operator()(WGPUShaderModule handle) const { api().wgpuShaderModuleRelease(handle); }
  // A browser would otherwise keep the memory until its garbage collector runs.
  void operator()(WGPUBuffer handle) const {
    api().wgpuBufferDestroy(handle);
    api().wgpuBufferRelease(handle);
  }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace kiln::runtime::webgpu
