#include "lib/plan/profiles.h"

#include <algorithm>

#include "kiln/support/text.h"

namespace kiln {
namespace {

std::map<std::string, int64_t> limitsWith(int64_t invocations, int64_t storageBuffers) {
  return {{"maxComputeSharedMemorySize", 16384}, {"maxComputeWorkGroupInvocations", invocations},
          {"maxComputeWorkGroupSize[2]", 64},    {"maxPerStageDescriptorStorageBuffers", storageBuffers},
          {"maxPushConstantsSize", 128},         {"maxStorageBufferRange", 128 << 20}};
}

}  // namespace

void DeviceNeeds::include(const DeviceNeeds& other) {
  features.insert(other.features.begin(), other.features.end());
  for (const auto& [name, least] : other.limits) limits[name] = std::max(limits[name], least);
  if (other.subgroupSize != 0) subgroupSize = other.subgroupSize;
}

std::vector<std::string> DeviceNeeds::lackingIn(const DeviceNeeds& offer) const {
  std::vector<std::string> lacks;
  std::ranges::set_difference(features, offer.features, std::back_inserter(lacks));
  for (const auto& [name, least] : limits) {
    if (!offer.limits.contains(name) || offer.limits.at(name) < least)
      lacks.push_back(concat(name, " of ", least));
  }
  if (subgroupSize != 0 && subgroupSize != offer.subgroupSize)
    lacks.push_back(concat("subgroups of ", subgroupSize));
  return lacks;
}

const std::vector<Profile>& allProfiles() {
  static const std::vector<Profile> profiles{
      // Some GPUs have narrow subgroups too, but gain nothing from kernels shaped for a CPU.
      {.target = "cpu",
       .offer = {{"bufferDeviceAddress", "shaderInt64", "subgroupBallot", "subgroupBasic"}, {}, 8},
       .isForSoftware = true},
      {.target = "desktop",
       .offer = {{"shaderInt64", "storageBuffer16BitAccess", "storageBuffer8BitAccess", "subgroupArithmetic",
                  "subgroupBasic"},
                 limitsWith(256, 24)}},
      // What Android 15 requires of new chipsets.
      {.target = "mobile",
       .offer = {{"shaderFloat16", "shaderInt16", "shaderInt8", "storageBuffer16BitAccess",
                  "storageBuffer8BitAccess", "subgroupArithmetic", "subgroupBallot", "subgroupBasic",
                  "subgroupShuffle"},
                 limitsWith(128, 12)},
       .isStrict = true},
      // Android Baseline 2022, less its shaderInt16: this is what every Vulkan 1.1 device has.
      {.target = "portable", .offer = {{"subgroupBasic"}, limitsWith(128, 4)}, .isStrict = true},
  };
  return profiles;
}

}  // namespace kiln
