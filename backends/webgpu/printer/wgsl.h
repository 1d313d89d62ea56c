#pragma once

#include "lib/shader/shader.h"

namespace kiln::webgpu {

/// The shader must have been through `lowerShader`. Throws InputError if it is beyond the target's limits.
std::string printWgsl(const shader::Shader& shader, const Target& target);

}  // namespace kiln::webgpu
