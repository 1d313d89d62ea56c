// Gathers the kernels, the weights and the steps of a bundle with one model.
#pragma once

#include "backends/vulkan/printer/spirv.h"
#include "lib/codegen/kernel_shader.h"

namespace kiln::vulkan {

class BundleBuilder {
 public:
  BundleBuilder(const Target& target, Program& program);

  Plan& plan() { return plan_; }
  /// Equal weights are stored once.
  int64_t weightIndex(const Buffer& bytes);
  int64_t tensorIndex(const Stage& stage);

  void addCopy(const Stage& source, const Stage& destination, const Expr& offset);
  /// Packs the kernel's weights, which changes its body.
  void addDispatch(Stage& kernel, const Schedule& schedule);
  /// Compiles the shaders. The builder is spent afterwards.
  Bundle finish();

 private:
  std::vector<BufferRange> makeRanges(const std::vector<Binding>& bindings);
  void writeSizes(const std::vector<Expr>& sizes, const Stage& table);
  void addCode(const KernelShader& shader, const std::string& label);

  const Target& target_;
  Program& program_;
  KernelWriter writer_;
  Bundle bundle_;
  Plan plan_;
  ShaderQueue shaders_;
  Strings labels_;  ///< of each kernel's first use
  std::unordered_map<std::string, int64_t> kernels_;
  std::unordered_map<std::string_view, int64_t> weights_;
  std::unordered_map<const Stage*, int64_t> tensors_;
};

}  // namespace kiln::vulkan
