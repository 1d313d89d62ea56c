// GLSL to SPIR-V. The only user of shaderc.
#pragma once

#include "lib/bundle/bundle.h"

namespace kiln::vulkan {

struct ShaderSource {
  std::string label;
  std::string text;
};

/// A generated shader. `cacheFolder` is as in `Target`. Throws InternalError.
Buffer compileShader(const std::string& text, const std::optional<std::string>& cacheFolder);

/// A user's shader, whose label is its path. It may include files by paths relative to the one that does so.
/// Throws InputError with all the compiler's messages.
Buffer compileUserShader(const ShaderSource& source, const std::map<std::string, std::string>& macros);
/// Whether GLSL lets a global variable have this name.
bool isFreeName(const std::string& name);

/// GLSL as people save it, with no byte-order mark.
std::string readShaderFile(const std::string& path);

}  // namespace kiln::vulkan
