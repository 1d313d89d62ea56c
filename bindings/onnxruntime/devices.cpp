#include "bindings/onnxruntime/devices.h"

namespace kiln::provider {

// Opening it now makes a missing driver fail the session, which would otherwise run on the CPU unnoticed.
Devices::Devices(size_t chosen) : chosen_(chosen) { opened(chosen); }

const aot::Device& Devices::opened(size_t index) {
  if (!opened_.contains(index)) opened_.emplace(index, aot::Device::open(index));
  return opened_.at(index);
}

aot::Module Devices::loadFile(const std::string& path) {
  size_t index = chosen_;
  if (index == 0) aot::check(kiln_device_for_bundle(path.c_str(), &index));
  return {opened(index), path};
}

aot::Module Devices::loadMemory(std::string_view bundle) {
  size_t index = chosen_;
  if (index == 0) aot::check(kiln_device_for_bundle_memory(bundle.data(), bundle.size(), &index));
  return {opened(index), bundle.data(), bundle.size()};
}

}  // namespace kiln::provider
