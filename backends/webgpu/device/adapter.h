// The machine's WebGPU device. This header needs none of WebGPU's own.
#pragma once

#include "lib/runtime/device.h"

namespace kiln::runtime::webgpu {

/// What wgpu-native or the browser says of its adapter.
struct AdapterFacts {
  std::string name;
  std::string driver;
  const char* kind = "other";
  std::set<std::string> features{};
  int64_t largestBuffer = 0;
  int64_t largestBinding = 0;
};
DeviceInfo describeAdapter(const AdapterFacts& facts);

/// Looks once. Throws Error, with a remedy, if there is none.
const DeviceInfo& findAdapter();
std::shared_ptr<const Device> openAdapter();

}  // namespace kiln::runtime::webgpu
