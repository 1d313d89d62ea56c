// GLSL to SPIR-V. The only user of shaderc.
#pragma once

#include "kiln/bundle/bundle.h"

namespace kiln::vulkan {

struct ShaderSource {
  std::string label;
  std::string text;
};

/// Compiles on every core. The results are in the order of the sources. Throws InternalError.
std::vector<Buffer> compileShaders(const std::vector<ShaderSource>& sources);

/// The device features that a module's capabilities call for.
std::set<std::string> featuresNeeded(const Buffer& spirv);

}  // namespace kiln::vulkan
