// The GLSL that kiln puts around a user's kernel, so that the kernel need declare nothing.
#pragma once

#include "lib/plan/functions.h"

namespace kiln::module {

struct Preamble {
  const Signature& signature;
  std::vector<Field> fields;
  /// The int uniforms, other than parameters, by name.
  std::map<std::string, Expr> sizes;
  std::vector<int64_t> workgroupSize;  ///< one for each axis of `index`
  bool hasThreads = false;             ///< the sizes include `threadsName` for each axis

  static std::string threadsName(size_t axis);
  // The ndarrays have the first bindings, in order.
  int64_t fieldsBinding() const;
  int64_t resultsBinding() const { return fieldsBinding() + 1; }

  std::string around(const std::string& source) const;
  /// Every name that it declares for the user.
  std::vector<std::string> names() const;
};

/// Throws InputError for a type that GLSL lacks.
std::string glslScalarType(ElementType type);

}  // namespace kiln::module
