#include "kiln/codegen/target.h"

namespace kiln::vulkan {

const std::vector<Target>& allTargets() {
  constexpr int64_t mebibyte = 1 << 20;
  static const std::vector<Target> targets{
      // lavapipe on AVX2: twelve accumulators and their operands fill the sixteen vector registers.
      {.name = "cpu",
       .bindings = {.mostBuffers = 16, .largestRange = INT64_MAX / 2},
       .mostPushConstantBytes = 256,
       .vectorLanes = 8,
       .workgroupSize = 8,
       .mostAccumulators = 12,
       .mostVectorsPerRow = 3,
       .unrollBudget = 768},
      // The range is the least that Vulkan allows, so that these bundles run on lavapipe too.
      {.name = "desktop",
       .bindings = {.mostBuffers = 24, .largestRange = 128 * mebibyte},
       .sharedTileSide = 64},
  };
  return targets;
}

const Target& targetNamed(const std::string& name) {
  Strings names;
  for (const Target& target : allTargets()) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  names.emplace_back("native");
  throw UsageError("--target: there is no target ", quote(name), ". ", suggestName(name, names));
}

DeviceNeeds baseNeeds(const Target& target) {
  if (!target.usesAddresses()) return {};
  return {{"bufferDeviceAddress", "shaderInt64", "subgroupBasic"}, {}, target.vectorLanes};
}

}  // namespace kiln::vulkan
