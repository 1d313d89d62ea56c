// The GLSL functions that a shader may call. Each is added to the shaders that need it.
#pragma once

#include <span>
#include <string_view>

namespace kiln::vulkan {

/// A function and its overloads. A generic one writes its type as T.
struct PreludeFunction {
  std::string_view name;
  std::string_view source;
};

std::span<const PreludeFunction> mathsFunctions();

/// Empty if there is no such function.
std::string_view preludeSource(std::string_view name);

}  // namespace kiln::vulkan
