#include "lib/schedule/target.h"

#include <algorithm>

namespace kiln::vulkan {
namespace {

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
       .unrollBudget = 768,
       .fewRows = 2,
       .movementCost = 12,
       .resultsToFill = 0},
      // The range is the least that Vulkan allows, so that these bundles run on lavapipe too.
      {.name = "desktop",
       .bindings = {.mostBuffers = 24, .largestRange = 128 * mebibyte, .poolsConstants = true},
       .mostSharedAccumulators = 64,
       .resultsToFill = 1 << 18},
      {.name = "mobile",
       .bindings = {.mostBuffers = 12, .largestRange = 128 * mebibyte, .poolsConstants = true}},
      {.name = "portable",
       .bindings = {.mostBuffers = 4, .largestRange = 128 * mebibyte, .poolsConstants = true}},
  };
  return targets;
}

}  // namespace

const Profile& Target::profile() const { return *std::ranges::find(allProfiles(), name, &Profile::target); }

bool Target::allows(const std::string& feature) const {
  return !profile().isStrict || profile().offer.features.contains(feature);
}

void Target::checkNeeds(const DeviceNeeds& needs) const {
  const Strings lacks = needs.lackingIn(profile().offer);
  if (lacks.empty() || !profile().isStrict) return;
  const auto suits = [&](const Profile& other) {
    return other.isStrict && needs.lackingIn(other.offer).empty();
  };
  const auto other = std::ranges::find_if(allProfiles(), suits);
  throw InputError("it needs ", join(lacks), ", which the target ", name,
                   " lacks; do without, or use --target ",
                   other == allProfiles().end() ? "desktop" : other->target);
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
  return target.usesAddresses() ? target.profile().offer : DeviceNeeds();
}

}  // namespace kiln::vulkan
