// GLSL to SPIR-V. The only user of shaderc.
#pragma once

#include "kiln/support/parallel.h"
#include "lib/bundle/bundle.h"

namespace kiln::vulkan {

struct ShaderSource {
  std::string label;
  std::string text;
  std::optional<std::string> cacheFolder = "";  ///< see `Target::cacheFolder`
};

/// A generated shader. Throws InternalError.
Buffer compileShader(const ShaderSource& source);

/// Compiles shaders on the other cores while the next are written.
class ShaderQueue {
 public:
  void add(ShaderSource source);
  /// The modules, in the order of their sources. Throws InternalError.
  std::vector<Buffer> finish();

 private:
  std::deque<Buffer> modules_;
  TaskQueue tasks_;
};

/// A user's shader, whose label is its path. It may include files by paths relative to the one that does so.
/// Throws InputError with all the compiler's messages.
Buffer compileUserShader(const ShaderSource& source, const std::map<std::string, std::string>& macros);
/// Whether GLSL lets a global variable have this name.
bool isFreeName(const std::string& name);

/// GLSL as people save it, with no byte-order mark.
std::string readShaderFile(const std::string& path);

}  // namespace kiln::vulkan
