#include "kiln/ir/transform.h"

#include <algorithm>

#include "lib/support/numbers.h"

namespace kiln {
namespace {

// Never destroyed: at exit, a plugin's own statics may already be gone when its transform would be.
std::map<std::string, std::unique_ptr<Transform>>& transforms() {
  static auto* const registry = new std::map<std::string, std::unique_ptr<Transform>>;
  return *registry;
}

}  // namespace

std::string Arguments::text(const std::string& key, const std::string& fallback) const {
  asked_.push_back(key);
  return values_.contains(key) ? values_.at(key) : fallback;
}

double Arguments::number(const std::string& key, double fallback) const {
  const std::string digits = text(key, toString(fallback));
  if (const std::optional<double> value = numberIn<double>(digits)) return *value;
  throw UsageError(key, " must be a number, not ", quote(digits));
}

void Arguments::refuseUnread() const {
  for (const auto& [key, value] : values_) {
    if (std::ranges::count(asked_, key) == 0)
      throw UsageError("it has no argument ", quote(key), ". ", suggestName(key, asked_));
  }
}

std::size_t Transform::getId() const { return std::hash<std::string>()(getName()); }

bool Transform::registerTransform(Transform* transform, int abiVersion) {
  // With another ABI not even the destructor can be trusted, so the object is left alone.
  if (!checkAbiVersion(abiVersion) || !transform) return false;
  std::unique_ptr<Transform> owned(transform);
  const std::string name = owned->getName();
  for (const auto& [otherName, other] : transforms()) {
    if (otherName == name || other->getId() != owned->getId()) continue;
    return refuseRegistration(concat("the transforms ", quote(name), " and ", quote(otherName),
                                     " have the same id; change what getId returns"));
  }
  if (!admitRegistration("transform", name, transforms().contains(name))) return false;
  transforms()[name] = std::move(owned);
  return true;
}

const Transform* findTransform(const std::string& name) {
  const auto found = transforms().find(name);
  return found == transforms().end() ? nullptr : found->second.get();
}

Strings registeredTransforms() {
  Strings names;
  for (const auto& [name, transform] : transforms()) names.push_back(name);
  return names;
}

}  // namespace kiln
