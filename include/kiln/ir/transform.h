// Whole-graph transforms, built in or from plugins.
#pragma once

#include <memory>

#include "kiln/ir/ir.h"
#include "kiln/ir/registration.h"

namespace kiln {

/// The arguments that the settings give a transform as `{'Name': {'key': value}}`. The getters throw
/// UsageError.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, std::string> values = {}) : values_(std::move(values)) {}
  bool empty() const { return values_.empty(); }
  std::string text(const std::string& key, const std::string& fallback) const;
  double number(const std::string& key, double fallback) const;
  /// Throws if a key was given that no getter has asked for.
  void refuseUnread() const;

 private:
  std::map<std::string, std::string> values_;
  mutable Strings asked_;
};

class Transform {
 public:
  virtual ~Transform() = default;

  /// Returns whether the graph changed. The graph is verified afterwards either way.
  virtual bool apply(Graph& graph) const = 0;
  /// Any number that no other transform has. By default, a hash of the name.
  virtual std::size_t getId() const;
  /// The name that `custom_transform_applier_settings` uses.
  virtual std::string getName() const = 0;

  /// Returns a copy configured by the arguments. By default a transform takes none, and this returns null.
  virtual std::unique_ptr<Transform> withArguments(const Arguments& /*arguments*/) const { return nullptr; }

  /// Takes ownership. It is meant for static initialisers, so it reports a clash by returning false and
  /// leaving a message for `takeRegistrationProblems`. The default argument records the caller's ABI version.
  static bool registerTransform(Transform* transform, int abiVersion = pluginAbiVersion);
};

/// Null if there is none.
const Transform* findTransform(const std::string& name);
Strings registeredTransforms();

}  // namespace kiln
