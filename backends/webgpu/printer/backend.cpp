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
    const auto countOf = [&](std::string_view words) {
      int64_t count = 0;
      for (size_t at = 0; (at = code.view().find(words, at)) != std::string_view::npos; ++at) ++count;
      return count;
    };
    DeviceNeeds needs{{wgslFeature}, {{"maxPerStageDescriptorStorageBuffers", countOf("var<storage")}}};
    for (const auto& [words, feature] :
         {std::pair{"enable f16;", wgslHalfFeature}, std::pair{"enable subgroups;", "subgroupArithmetic"},
          std::pair{"dot4I8Packed(", wgslDotProductFeature}}) {
      if (countOf(words) > 0) needs.features.insert(feature);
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
