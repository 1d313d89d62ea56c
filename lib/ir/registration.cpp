#include "kiln/ir/registration.h"

#include <utility>

namespace kiln {
namespace {

size_t registrationCount = 0;

Strings& problems() {
  static Strings list;
  return list;
}

}  // namespace

bool refuseRegistration(const std::string& problem) {
  problems().push_back(problem);
  return false;
}

bool checkAbiVersion(int abiVersion) {
  return abiVersion == pluginAbiVersion ||
         refuseRegistration(concat("it was built for plugin ABI ", abiVersion, ", but this kiln has ABI ",
                                   pluginAbiVersion, "; rebuild it with the flags from `kiln config`"));
}

bool admitRegistration(const std::string& kind, const std::string& name, bool isTaken) {
  if (isTaken)
    return refuseRegistration(concat("the ", kind, ' ', quote(name), " is already registered; rename it"));
  ++registrationCount;
  return true;
}

size_t countRegistrations() { return registrationCount; }
Strings takeRegistrationProblems() { return std::exchange(problems(), {}); }

}  // namespace kiln
