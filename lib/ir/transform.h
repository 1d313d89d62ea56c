// Whole-graph transforms, built in or from plugins.
#pragma once

#include <memory>

#include "kiln/ir/ir.h"

namespace kiln {

/// Raised whenever a plugin built against older headers could misbehave.
inline constexpr int pluginAbiVersion = 1;

class Transform {
 public:
  virtual ~Transform() = default;

  /// Returns whether the graph changed. The graph is verified afterwards either way.
  virtual bool apply(Graph& graph) const = 0;
  /// Any number that no other transform has. By default, a hash of the name.
  virtual std::size_t getId() const;
  /// The name that `custom_transform_applier_settings` uses.
  virtual std::string getName() const = 0;

  /// Takes ownership. It is meant for static initialisers, so it reports a clash by returning false and
  /// leaving a message for `takeRegistrationProblems`. The default argument records the caller's headers.
  static bool registerTransform(Transform* transform, int abiVersion = pluginAbiVersion);
};

/// Null if there is none.
const Transform* findTransform(const std::string& name);
Strings registeredTransforms();

/// How many things have been registered, and what went wrong since the last call.
size_t countRegistrations();
Strings takeRegistrationProblems();
/// False, with a problem noted, unless `abiVersion` is this kiln's.
bool checkAbiVersion(int abiVersion);

}  // namespace kiln
