#include "lib/codegen/backend.h"

#include "backends/webgpu/printer/wgsl.h"

namespace kiln {
namespace {

class WebGpuBackend : public Backend {
 public:
  std::string print(const shader::Shader& shader, const Target& target) const override {
    return webgpu::printWgsl(shader, target);
  }
  Buffer compile(const std::string& source, const Target& /*target*/) const override {
    return Buffer(source);
  }

  // No name from the model enters a shader, so these words can only be the printer's own.
  DeviceNeeds needsOf(const Buffer& code) const override {
    DeviceNeeds needs{{wgslFeature}, {}};
    for (const auto& [words, feature] :
         {std::pair{"enable f16;", wgslHalfFeature}, std::pair{"enable subgroups;", "subgroupArithmetic"},
          std::pair{"dot4I8Packed(", wgslDotProductFeature}}) {
      if (code.view().find(words) != std::string_view::npos) needs.features.insert(feature);
    }
    return needs;
  }
};

}  // namespace

const Backend& webGpuBackend() {
  static const WebGpuBackend backend;
  return backend;
}

}  // namespace kiln
