#pragma once

#include "kiln/runtime/device.h"

namespace kiln::runtime {

struct Pipeline {
  BufferAccess access = BufferAccess::Descriptors;
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

/// Part of a buffer.
struct Place {
  const DeviceBuffer* buffer;
  int64_t offset;
  int64_t bytes;
};

/// A bundle on a device. It never changes, so contexts on any threads may share it.
class Module {
 public:
  /// Keeps nothing of the bundle's file. Throws ResourceError if the device cannot run it.
  Module(std::shared_ptr<const Device> device, const Bundle& bundle);

  const Device& device() const { return *device_; }
  const std::vector<Plan>& plans() const { return plans_; }
  const Pipeline& pipeline(int64_t kernel) const { return pipelines_[kernel]; }
  const Place& weight(int64_t index) const { return weights_[index]; }
  /// The weight, on the host, if it is an input's default.
  const std::string& defaultData(int64_t weight) const { return defaults_.at(weight); }
  int64_t weightBytes() const;

 private:
  void uploadWeights(const std::vector<Buffer>& weights);

  std::shared_ptr<const Device> device_;
  std::vector<Plan> plans_;
  std::vector<Pipeline> pipelines_;
  std::vector<std::unique_ptr<DeviceBuffer>> blocks_;
  std::vector<Place> weights_;
  std::map<int64_t, std::string> defaults_;
};

}  // namespace kiln::runtime
