#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

/// The GLSL of a shader that has been through `lowerShader`. Values that nothing uses are left out.
std::string printGlsl(const shader::Shader& shader, const Target& target);

}  // namespace kiln::vulkan
