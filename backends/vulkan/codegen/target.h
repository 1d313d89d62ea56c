// All that code generation knows about a kind of device. Nothing else in the compiler tests for one.
#pragma once

#include "kiln/bundle/bundle.h"
#include "kiln/lower/lower.h"

namespace kiln::vulkan {

struct Target {
  std::string name;

  // Limits
  BindingLimits bindings;
  int64_t mostPushConstantBytes = 128;
  int64_t mostGroupsPerAxis = 65535;

  /// Above 1, a workgroup is one subgroup of this many lanes, which the driver keeps in one vector register.
  /// Its loads then go through device addresses, and are uniform wherever they can be.
  int64_t vectorLanes = 1;
  int64_t workgroupSize = 128;

  // Register tiles
  int64_t mostAccumulators = 4;
  int64_t mostVectorsPerRow = 1;
  /// How many multiply-adds one iteration of a loop is unrolled to.
  int64_t unrollBudget = 36;

  /// The largest side of a tile in shared memory, or 0 not to use any.
  int64_t sharedTileSide = 0;
  int64_t sharedTileDepth = 16;

  /// Whether products of float16 may be summed in float16. The user chooses this, and not the device.
  bool hasHalfPartials = false;

  bool usesAddresses() const { return vectorLanes > 1; }
  const Profile& profile() const;
  /// Whether kernels may use the feature, by its name in Vulkan.
  bool allows(const std::string& feature) const;
  /// Throws InputError if the target is strict and does not offer all that.
  void checkNeeds(const DeviceNeeds& needs) const;
};

/// Throws UsageError.
const Target& targetNamed(const std::string& name);
/// What every bundle for the target needs, whatever its kernels do.
DeviceNeeds baseNeeds(const Target& target);

}  // namespace kiln::vulkan
