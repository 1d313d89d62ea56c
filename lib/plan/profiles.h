// What each target may count on. The compiler holds bundles to this, and the runtime matches devices to it.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace kiln {

/// What a device must have, or what it has.
struct DeviceNeeds {
  std::set<std::string> features;         ///< by their names in Vulkan, such as "shaderInt64"
  std::map<std::string, int64_t> limits;  ///< least values, by their names in Vulkan
  int64_t subgroupSize = 0;               ///< exactly this, unless 0

  void include(const DeviceNeeds& other);
  /// What `offer` lacks, in words. Empty if it is enough.
  std::vector<std::string> lackingIn(const DeviceNeeds& offer) const;
};

struct Profile {
  std::string target;
  DeviceNeeds offer;
  /// A bundle may need nothing beyond `offer`. Otherwise it may, and a device that lacks that refuses it.
  bool isStrict = false;
  bool isForSoftware = false;
};

/// The fastest comes first, so the first that a device offers is its native target.
const std::vector<Profile>& allProfiles();

}  // namespace kiln
