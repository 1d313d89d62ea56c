// All that code generation knows about a kind of device. Nothing else in the compiler tests for one.
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/lower/lower.h"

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

  /// The sums that an invocation holds when its operands come through shared memory.
  int64_t mostSharedAccumulators = 32;
  /// A product with no more rows than this is scheduled as so many products of a vector.
  int64_t fewRows = 4;

  // See `LoweringOptions`.
  double movementCost = 32;
  int64_t resultsToFill = 1 << 15;

  // The user chooses these, and not the device.
  /// Whether products of float16 may be summed in float16.
  bool hasHalfPartials = false;
  bool usesWinograd = true;
  /// Schedules as text, by `tuningKey`.
  std::map<std::string, std::string> tuning{};

  bool usesAddresses() const { return vectorLanes > 1; }
  /// How many invocations keep the device busy, if each has sixteen results.
  int64_t invocationsToFill() const { return resultsToFill / 16; }
  /// In one workgroup of a GPU.
  int64_t mostInvocations() const { return profile().offer.limits.at("maxComputeWorkGroupInvocations"); }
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
