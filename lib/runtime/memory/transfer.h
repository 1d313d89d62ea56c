// Copies between the host and the device. Each comes after all that has been submitted, and waits.
#pragma once

#include "backends/vulkan/device/device_buffer.h"

namespace kiln::runtime {

/// Each source has as many bytes as its place.
void upload(const Device& device, const std::vector<Place>& places, const std::vector<const char*>& sources);
void download(const Device& device, const Place& place, char* destination);
void fillWithZeros(const Device& device, const DeviceBuffer& buffer);

}  // namespace kiln::runtime
