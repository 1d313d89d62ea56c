// Copies between the host and the device. Each runs after all submitted work, and waits until it is done.
#pragma once

#include "lib/runtime/device.h"

namespace kiln::runtime {

/// Each source has as many bytes as its place.
void upload(const Device& device, const std::vector<Place>& places, const std::vector<const char*>& sources);
void download(const Device& device, const Place& place, char* destination);
/// The buffer is padded, as kernels need.
std::unique_ptr<DeviceBuffer> allocateZeros(const Device& device, int64_t bytes, Memory memory);

}  // namespace kiln::runtime
