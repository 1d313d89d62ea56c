#include "backends/webgpu/device/adapter.h"

#include "backends/webgpu/device/device.h"
#include "kiln/support/text.h"

namespace kiln::runtime::webgpu {

DeviceInfo describeAdapter(const AdapterFacts& facts) {
  DeviceInfo info;
  info.name = facts.name;
  info.driver = facts.driver;
  info.kind = facts.kind;
  // Every adapter has WebGPU's default limits, and the target asks for no more.
  for (const Target& target : allTargets()) {
    if (target.language == ShaderLanguage::Wgsl) {
      info.offer = target.offer;
      info.targetList = target.name;
    } else {
      info.lacksByTarget[target.name] = "Vulkan";
    }
  }
  info.offer.include({facts.features, {{"maxStorageBufferRange", facts.largestBinding}}});
  info.featureList = join(info.offer.features, " ");
  info.largestAllocation = facts.largestBuffer;
  info.workPerSubmission = safeWorkFor(info.kind);
  info.tracksWholeBuffers = info.canReplay = info.hasTimestamps = true;
  return info;
}

std::shared_ptr<const Device> openAdapter() { return std::make_shared<const WebGpuDevice>(findAdapter()); }

}  // namespace kiln::runtime::webgpu
