// The kinds of device that kiln compiles for. The compiler holds a bundle to its target, and the runtime
// matches devices to targets. Code asks for one of these properties, and never for a target's name.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kiln {

/// What a device must have, or what it has. The names are those that bundles store.
struct DeviceNeeds {
  std::set<std::string> features;         ///< such as "shaderInt64"
  std::map<std::string, int64_t> limits;  ///< minimum values, such as "maxPushConstantsSize"
  int64_t subgroupSize = 0;               ///< exactly this, unless 0

  void include(const DeviceNeeds& other);
  /// What `offer` lacks, in words. Empty if it is enough.
  std::vector<std::string> lackingIn(const DeviceNeeds& offer) const;
};

/// GLSL is compiled to SPIR-V, for Vulkan. WGSL stays text, for WebGPU.
enum class ShaderLanguage : uint8_t { Glsl, Wgsl };

// The features that only a WebGPU device has.
inline constexpr const char* wgslFeature = "WGSL";
inline constexpr const char* wgslHalfFeature = "shader-f16";
inline constexpr const char* wgslDotProductFeature = "packed_4x8_integer_dot_product";

/// How a kernel reaches its buffers.
enum class BufferAccess : uint8_t {
  Descriptors,  ///< as storage buffers 0, 1, ... of set 0
  Addresses,    ///< by device addresses at the start of the push constants
};

/// What one kernel may bind.
struct BindingLimits {
  int64_t mostBuffers = 0;
  int64_t largestRange = 0;     ///< in bytes; a larger tensor takes several bindings
  bool poolsConstants = false;  ///< small constants can share one binding
};

/// Habits of a driver's compiler that kernels work around. lib/shader/passes/lavapipe.cpp explains each.
struct DriverQuirks {
  bool scalarisesVaryingLoads = false;
  bool scalarisesStores = false;
  bool serialisesSums = false;
  bool isSlowOnLongBlocks = false;
};

struct Target {
  std::string name;

  DeviceNeeds offer;
  /// A bundle may need nothing beyond `offer`. Otherwise it may, and a device that lacks that refuses it.
  bool isStrict = false;
  bool isForSoftware = false;
  ShaderLanguage language = ShaderLanguage::Glsl;
  /// A kernel that gains from these has a second form, for the devices that offer them.
  std::set<std::string> optionalFeatures{};

  BufferAccess access = BufferAccess::Descriptors;
  BindingLimits bindings{};
  int64_t mostPushConstantBytes = 128;
  int64_t mostGroupsPerAxis = 65535;

  /// Above 1, a workgroup is one subgroup of this many lanes, which the driver keeps in one SIMD register.
  int64_t simdWidth = 1;
  int64_t workgroupSize = 128;
  DriverQuirks quirks{};

  /// The sums that one invocation holds in a register tile, and the vectors in one row of that tile.
  int64_t mostAccumulators = 4;
  int64_t mostVectorsPerRow = 1;
  /// How many multiply-adds one iteration of a loop is unrolled to, in general and in attention.
  int64_t unrollBudget = 36;
  int64_t attentionUnrollBudget = 256;
  /// The sums that an invocation holds when its operands come through shared memory.
  int64_t mostSharedAccumulators = 32;
  /// A matmul with at most this many rows is scheduled as matrix-vector products.
  int64_t fewRows = 4;
  /// A shorter reduction is not worth sharing among the invocations of a workgroup.
  double shortestSharedReduction = 64;
  /// How many multiply-adds take as long as moving one element to or from memory.
  double movementCost = 32;
  /// A matmul with fewer results than this leaves part of the device idle.
  int64_t resultsToFill = 1 << 15;
  /// A dispatch with fewer workgroups than this leaves some of a GPU's cores idle.
  int64_t cores = 8;
  /// How many multiply-adds take as long as one more dispatch.
  double dispatchCost = 1 << 20;
  /// One workgroup does this many operations in the time of the few dispatches that would spread them out.
  int64_t mostSerialWork = 1 << 18;

  // The user's options set the rest, on a copy of the target.
  /// Whether float16 matmuls may accumulate in float16.
  bool hasHalfPartials = false;
  bool usesWinograd = true;
  /// Schedules as text, by `tuningKey`.
  std::map<std::string, std::string> tuning{};
  /// Where compiled shaders are cached. Nothing means the user's cache folder, and an empty path no cache.
  std::optional<std::string> cacheFolder = "";

  bool isSimd() const { return simdWidth > 1; }
  /// How many invocations keep the device busy, if each has sixteen results.
  int64_t invocationsToFill() const { return resultsToFill / 16; }
  /// In one workgroup of a GPU.
  int64_t mostInvocations() const { return offer.limits.at("maxComputeWorkGroupInvocations"); }
  /// Whether kernels may use the feature.
  bool allows(const std::string& feature) const { return !isStrict || offer.features.contains(feature); }
  /// Throws InputError if the target is strict and does not offer all of `needs`.
  void checkNeeds(const DeviceNeeds& needs) const;
  /// What every bundle for the target needs, whatever its kernels do.
  DeviceNeeds baseNeeds() const;
  /// Throws InputError unless the target takes GLSL and SPIR-V. `subject` names a kernel that is in either.
  void requireGlsl(const std::string& subject) const;
};

/// The fastest comes first, so the first that a device offers is its native target.
const std::vector<Target>& allTargets();
/// Throws UsageError.
const Target& targetNamed(const std::string& name);

}  // namespace kiln
