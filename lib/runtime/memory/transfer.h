// Copies between the host and the device. Each comes after all that has been submitted, and waits.
#pragma once

#include "lib/runtime/device.h"

namespace kiln::runtime {

/// Each source has as many bytes as its place.
void upload(const Device& device, const std::vector<Place>& places, const std::vector<const char*>& sources);
void download(const Device& device, const Place& place, char* destination);
/// The buffer is padded, as kernels need.
std::unique_ptr<DeviceBuffer> allocateZeros(const Device& device, int64_t bytes, Memory memory);

}  // namespace kiln::runtime
