#pragma once

#include <map>
#include <variant>

#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln {

using Integers = std::vector<int64_t>;
using Reals = std::vector<float>;
using Strings = std::vector<std::string>;
class Graph;
/// A subgraph attribute is owned by the Ir. The outer tensors that it uses are passed to it as inputs.
using Attribute = std::variant<int64_t, float, std::string, Integers, Reals, Strings, Array, Graph*>;

std::string toString(const Attribute& attribute);

/// An operator's attributes, by their names in ONNX.
class Attributes : public std::map<std::string, Attribute> {
 public:
  using map::map;

  /// Throws InputError if it is absent or of another kind.
  template <typename T>
  const T& get(const std::string& name) const {
    const auto found = find(name);
    const T* value = found == end() ? nullptr : std::get_if<T>(&found->second);
    if (!value) throw InputError("its attribute ", quote(name), " is missing or of the wrong kind");
    return *value;
  }

  int64_t integer(const std::string& name, int64_t fallback) const { return getOr(name, fallback); }
  bool flag(const std::string& name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  float real(const std::string& name, float fallback) const { return getOr(name, fallback); }
  std::string text(const std::string& name, const std::string& fallback) const {
    return getOr(name, fallback);
  }
  Integers integers(const std::string& name, const Integers& fallback = {}) const {
    return getOr(name, fallback);
  }

  /// Reads a string attribute that must be one of `choices`. The first choice is the default.
  std::string choice(const std::string& name, const Strings& choices) const;

 private:
  template <typename T>
  T getOr(const std::string& name, const T& fallback) const {
    return contains(name) ? get<T>(name) : fallback;
  }
};

}  // namespace kiln
