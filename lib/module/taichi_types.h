// Taichi's types, and the layout of its blocks of arguments and results. Only the trees of types say where
// things are: the offsets and strides beside them are always 0.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/plan/functions.h"

namespace kiln::module::taichi {

using Json = nlohmann::json;

inline constexpr const char* boolComplaint = "is of ti.u1, which Taichi's shaders store wrongly; use ti.i32";

ElementType elementTypeOf(const Json& code);

struct KernelLayout {
  Kernel kernel;  ///< with no tasks
  /// From the number of each of Taichi's arguments that is an ndarray, to its parameter.
  std::map<int64_t, int64_t> ndarrays;
};

/// A structure becomes a parameter for each member, named "structure.member". Throws InputError.
KernelLayout readLayout(const std::string& name, const Json& attributes);

}  // namespace kiln::module::taichi
