#pragma once

#include <mutex>

#include "backends/webgpu/device/host.h"

namespace kiln::runtime::webgpu {

/// The least that a binding may hold is one element, and the widest is a vector of four words.
inline constexpr int64_t bindingUnit = 16;

inline int64_t roundedUp(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

/// WebGPU has no memory that both sides can use. So host memory has a copy on the device, which all commands
/// work on. Each submission updates that copy first, and the host's after it.
struct WebGpuBuffer : DeviceBuffer {
  Owned<WGPUBuffer> handle;
  std::vector<char> onHost;
  /// The commands that have written the device's copy last, if they have not updated the host's yet.
  mutable std::atomic<const Commands*> writer = nullptr;
};

inline const WebGpuBuffer& bufferOf(const Place& place) {
  return static_cast<const WebGpuBuffer&>(*place.buffer);
}

/// Its bindings are the kernel's buffers, then its sizes if it has any, and then the device's loop flag.
struct WebGpuPipeline : Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
  int64_t resultCount = 0;
};

class WebGpuDevice : public Device {
 public:
  explicit WebGpuDevice(const DeviceInfo& info);

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes, Memory memory) const override;
  std::unique_ptr<Pipeline> compile(const KernelCode& kernel) const override;
  std::unique_ptr<Commands> createCommands() const override;

  WGPUDevice handle() const { return handle_.get(); }
  WGPUQueue queue() const { return queue_.get(); }
  Owned<WGPUBuffer> createBuffer(int64_t bytes, bool isForReadingBack = false) const;
  /// Copies any bytes, which WebGPU's own copy cannot. Its sizes are the two offsets and the count.
  const Pipeline& byteCopier() const;
  /// A word that kernels set if the driver has cut one of their loops short.
  WGPUBuffer loopFlag() const { return loopFlag_.get(); }
  bool watchesLoops() const { return watchesLoops_; }

 private:
  const DeviceInfo& info_;
  bool watchesLoops_;
  Owned<WGPUDevice> handle_;
  Owned<WGPUQueue> queue_;
  Owned<WGPUBuffer> loopFlag_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Pipeline> byteCopier_;
};

}  // namespace kiln::runtime::webgpu
