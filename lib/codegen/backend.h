// What code generation needs from a back end. Everything before this point is the same for all of them.
#pragma once

#include "kiln/support/buffer.h"
#include "lib/shader/shader.h"

namespace kiln {

/// Any number of threads may call a back end at once.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The source text of a shader that has been through `lowerShader`.
  virtual std::string print(const shader::Shader& shader, const Target& target) const = 0;
  /// The code that a device loads. Throws InternalError.
  virtual Buffer compile(const std::string& source, const Target& target) const = 0;
  /// What a device must have to run that code.
  virtual DeviceNeeds needsOf(const Buffer& code) const = 0;
};

// These are defined under backends/, so that no layer depends on one.
const Backend& vulkanBackend();
const Backend& webGpuBackend();

inline const Backend& backendFor(const Target& target) {
  return target.language == ShaderLanguage::Wgsl ? webGpuBackend() : vulkanBackend();
}

}  // namespace kiln
