#include "kiln/ir/transform.h"

#include <utility>

namespace kiln {
namespace {

struct Registry {
  std::map<std::string, std::unique_ptr<Transform>> transforms;
  Strings problems;
};

// Never destroyed: at exit, a plugin's own statics may already be gone when its transform would be.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

std::size_t Transform::getId() const { return std::hash<std::string>()(getName()); }

bool checkAbiVersion(int abiVersion) {
  if (abiVersion == pluginAbiVersion) return true;
  registry().problems.push_back(concat("it was built for plugin ABI ", abiVersion, ", but this kiln has ABI ",
                                       pluginAbiVersion, "; rebuild it with the flags from `kiln config`"));
  return false;
}

bool Transform::registerTransform(Transform* transform, int abiVersion) {
  // With another ABI not even the destructor can be trusted, so the object is left alone.
  if (!checkAbiVersion(abiVersion) || !transform) return false;
  std::unique_ptr<Transform> owned(transform);
  const std::string name = owned->getName();
  for (const auto& [otherName, other] : registry().transforms) {
    if (otherName == name) {
      registry().problems.push_back(
          concat("a transform named ", quote(name), " is already registered; rename it"));
      return false;
    }
    if (other->getId() == owned->getId()) {
      registry().problems.push_back(concat("the transforms ", quote(name), " and ", quote(otherName),
                                           " have the same id; change what getId returns"));
      return false;
    }
  }
  registry().transforms[name] = std::move(owned);
  return true;
}

const Transform* findTransform(const std::string& name) {
  const auto found = registry().transforms.find(name);
  return found == registry().transforms.end() ? nullptr : found->second.get();
}

Strings registeredTransforms() {
  Strings names;
  for (const auto& [name, transform] : registry().transforms) names.push_back(name);
  return names;
}

size_t countRegistrations() { return registry().transforms.size(); }

Strings takeRegistrationProblems() { return std::exchange(registry().problems, {}); }

}  // namespace kiln
