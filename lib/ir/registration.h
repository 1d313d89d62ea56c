// What all the registries that plugins fill have in common. They are filled by static initialisers, which
// cannot throw, so a refusal is noted here for whoever loaded the library.
#pragma once

#include "kiln/ir/attributes.h"

namespace kiln {

/// Raised whenever a plugin built against older headers could misbehave.
inline constexpr int pluginAbiVersion = 1;

/// False, with a problem noted, unless `abiVersion` is this kiln's.
bool checkAbiVersion(int abiVersion);
/// Counts a registration and returns true, or notes that the name is taken and returns false.
bool admitRegistration(const std::string& kind, const std::string& name, bool isTaken);
/// Always returns false.
bool refuseRegistration(const std::string& problem);

size_t countRegistrations();
Strings takeRegistrationProblems();

}  // namespace kiln
