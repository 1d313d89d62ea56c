#pragma once

#include <list>

#include "backends/vulkan/device/device.h"

namespace kiln::runtime {

struct DeviceBuffer {
  enum class Use : uint8_t { Kernels, Staging };

  DeviceBuffer() = default;
  DeviceBuffer(const Device& device, int64_t size, Use use);

  // These two are empty if the buffer is the application's.
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> owned;
  VkBuffer handle = VK_NULL_HANDLE;
  VkBufferUsageFlags usage = 0;
  int64_t bytes = 0;
  VkDeviceAddress address = 0;  ///< if it is kiln's, and the device has addresses
  char* mapped = nullptr;       ///< if it is for staging
};

/// Part of a buffer.
struct Place {
  const DeviceBuffer* buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;

  char* host() const { return buffer->mapped + offset; }
  Place part(int64_t start, int64_t length) const { return {buffer, offset + start, length}; }
  /// A bound range may not be empty, and is whole words so that a driver that counts in words sees all of it.
  int64_t boundBytes() const;
  bool meets(const Place& other) const;
  bool operator==(const Place&) const = default;
};

/// The size of a replacement, with room to spare so that sizes which creep up do not allocate at every run.
int64_t roomToGrow(const Device& device, int64_t held, int64_t needed);

/// Hands out aligned places that all last until the next `reset`.
class Scratch {
 public:
  Scratch(const Device& device, DeviceBuffer::Use use) : device_(device), use_(use) {}

  /// The device must not be using any of them.
  void reset();
  Place take(int64_t bytes);
  int64_t deviceBytes() const;

 private:
  const Device& device_;
  DeviceBuffer::Use use_;
  std::list<DeviceBuffer> blocks_;
  int64_t used_ = 0;   ///< of the last block
  int64_t asked_ = 0;  ///< in all
  int64_t nextBlock_ = 0;
};

}  // namespace kiln::runtime
