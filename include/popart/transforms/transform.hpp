#pragma once

#include <popart/names.hpp>

namespace popart {

class Transform {
 public:
  Transform() = default;
  virtual ~Transform() = default;

  virtual bool apply(Graph& graph) const = 0;
  virtual std::size_t getId() const = 0;
  virtual std::string getName() const = 0;

  /// Takes ownership. The default argument records the caller's headers.
  static bool registerTransform(Transform* transform, int abiVersion = kilnAbiVersion);
};

}  // namespace popart
