#include "lib/codegen/backend.h"

#include "backends/vulkan/printer/glsl.h"
#include "backends/vulkan/printer/reflection.h"
#include "backends/vulkan/printer/spirv.h"

namespace kiln {
namespace {

class VulkanBackend : public Backend {
 public:
  std::string print(const shader::Shader& shader, const Target& target) const override {
    return vulkan::printGlsl(shader, target);
  }
  Buffer compile(const std::string& source, const Target& target) const override {
    return vulkan::compileShader(source, target.cacheFolder);
  }
  DeviceNeeds needsOf(const Buffer& code) const override { return vulkan::reflect(code).needs; }
};

}  // namespace

const Backend& vulkanBackend() {
  static const VulkanBackend backend;
  return backend;
}

}  // namespace kiln
