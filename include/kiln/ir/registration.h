// Code shared by the registries that plugins fill. Registration runs in static initialisers, which cannot
// throw, so errors are recorded here for the code that loaded the library.
#pragma once

#include "kiln/ir/attributes.h"

namespace kiln {

/// Incremented whenever a plugin built against older headers could misbehave.
inline constexpr int pluginAbiVersion = 1;

/// Records a problem and returns false unless `abiVersion` equals `pluginAbiVersion`.
bool checkAbiVersion(int abiVersion);
/// Counts a registration and returns true, or notes that the name is taken and returns false.
bool admitRegistration(const std::string& kind, const std::string& name, bool isTaken);
/// Records `problem`, and always returns false.
bool refuseRegistration(const std::string& problem);

size_t countRegistrations();
Strings takeRegistrationProblems();

}  // namespace kiln
