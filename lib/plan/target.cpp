#include "lib/plan/target.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln {
namespace {

/// A GPU target. Its buffer range is the least that any device has, so that these bundles run on lavapipe
/// too.
Target gpu(std::string name, std::set<std::string> features, int64_t invocations, int64_t buffers) {
  constexpr int64_t range = 128 << 20;
  return {.name = std::move(name),
          .offer = {std::move(features),
                    {{"maxComputeSharedMemorySize", 16384},
                     {"maxComputeWorkGroupInvocations", invocations},
                     {"maxComputeWorkGroupSize[2]", 64},
                     {"maxPerStageDescriptorStorageBuffers", buffers},
                     {"maxPushConstantsSize", 128},
                     {"maxStorageBufferRange", range}}},
          .bindings = {.mostBuffers = buffers, .largestRange = range, .poolsConstants = true}};
}

std::vector<Target> listTargets() {
  // lavapipe on AVX2: twelve accumulators and their operands fill the sixteen vector registers. Some GPUs
  // have subgroups of 8 too, but gain nothing from kernels shaped for a CPU.
  const Target cpu{
      .name = "cpu",
      .offer = {{"bufferDeviceAddress", "shaderInt64", "subgroupBallot", "subgroupBasic"}, {}, 8},
      .isForSoftware = true,
      .access = BufferAccess::Addresses,
      .bindings = {.mostBuffers = 16, .largestRange = INT64_MAX / 2},
      .mostPushConstantBytes = 256,
      .simdWidth = 8,
      .workgroupSize = 8,
      .quirks = {.scalarisesVaryingLoads = true,
                 .scalarisesStores = true,
                 .serialisesSums = true,
                 .isSlowOnLongBlocks = true},
      .mostAccumulators = 12,
      .mostVectorsPerRow = 3,
      .unrollBudget = 768,
      .attentionUnrollBudget = 1024,
      .fewRows = 2,
      .shortestSharedReduction = 16,
      .movementCost = 12,
      .resultsToFill = 0,
      .mostSerialWork = 1 << 21};

  Target desktop = gpu("desktop",
                       {"shaderInt64", "storageBuffer16BitAccess", "storageBuffer8BitAccess",
                        "subgroupArithmetic", "subgroupBasic"},
                       256, 24);
  desktop.mostSharedAccumulators = 64;
  desktop.resultsToFill = 1 << 18;
  // An H100 has this many multiprocessors, and does about this much float32 work in a microsecond or two.
  desktop.cores = 132;
  desktop.dispatchCost = 1 << 25;

  // This is what Android 15 requires of new chipsets.
  Target mobile = gpu(
      "mobile",
      {"shaderFloat16", "shaderInt16", "shaderInt8", "storageBuffer16BitAccess", "storageBuffer8BitAccess",
       "subgroupArithmetic", "subgroupBallot", "subgroupBasic", "subgroupShuffle"},
      128, 12);
  // This is Android Baseline 2022 without its shaderInt16, which every device that the runtime accepts has.
  Target portable = gpu("portable", {"subgroupBasic"}, 128, 4);
  // These are the limits that WebGPU gives a device by default.
  Target webgpu = gpu("webgpu", {wgslFeature}, 256, 8);
  webgpu.language = ShaderLanguage::Wgsl;
  webgpu.optionalFeatures = {wgslHalfFeature, "subgroupArithmetic"};
  mobile.isStrict = portable.isStrict = webgpu.isStrict = true;
  return {cpu, desktop, mobile, portable, webgpu};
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

void Target::checkNeeds(const DeviceNeeds& needs) const {
  const std::vector<std::string> lacks = needs.lackingIn(offer);
  if (lacks.empty() || !isStrict) return;
  const auto suits = [&](const Target& other) {
    return other.isStrict && needs.lackingIn(other.offer).empty();
  };
  const auto other = std::ranges::find_if(allTargets(), suits);
  throw InputError("it needs ", join(lacks), ", which the target ", name,
                   " lacks; do without, or use --target ",
                   other == allTargets().end() ? "desktop" : other->name);
}

DeviceNeeds Target::baseNeeds() const {
  if (language == ShaderLanguage::Wgsl) return {{wgslFeature}, {}};
  return isSimd() ? offer : DeviceNeeds();
}

void Target::requireGlsl(const std::string& subject) const {
  if (language == ShaderLanguage::Glsl) return;
  throw InputError(subject, " runs only on Vulkan, and the target ", name,
                   " is for WebGPU; write it with ONNX operators, or use --target portable");
}

const std::vector<Target>& allTargets() {
  static const std::vector<Target> targets = listTargets();
  return targets;
}

const Target& targetNamed(const std::string& name) {
  std::vector<std::string> names;
  for (const Target& target : allTargets()) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  names.emplace_back("native");
  throw UsageError("--target: there is no target ", quote(name), ". ", suggestName(name, names));
}

}  // namespace kiln
