#pragma once

#include "lib/runtime/memory/scratch.h"

namespace kiln::runtime {

/// The index of the fastest variant that the device can run, if it can run any.
size_t bestVariant(const std::vector<Bundle>& variants, const DeviceInfo& info);

/// One variant of a bundle, on a device. Only the contents of its storages change, so threads may share it.
class Module {
 public:
  /// Keeps nothing of the bundle's file. Throws ResourceError if the device cannot run it.
  Module(std::shared_ptr<const Device> device, const Bundle& bundle);

  const Device& device() const { return *device_; }
  const std::vector<Plan>& plans() const { return plans_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  const Pipeline& pipeline(int64_t code) const { return *pipelines_[code]; }
  const Place& weight(int64_t index) const { return weights_[index]; }
  const Place& storage(int64_t index) const { return storages_[index]; }
  /// The host's copy of a weight that is an input's default.
  const std::string& defaultData(int64_t weight) const { return defaults_.at(weight); }
  int64_t deviceBytes() const { return totalBytes(blocks_); }

 private:
  std::shared_ptr<const Device> device_;
  std::vector<Plan> plans_;
  std::vector<Kernel> kernels_;
  std::vector<std::unique_ptr<Pipeline>> pipelines_;
  Blocks blocks_;
  std::vector<Place> weights_;
  std::vector<Place> storages_;
  std::map<int64_t, std::string> defaults_;
};

}  // namespace kiln::runtime
