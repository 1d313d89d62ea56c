// Gathers the kernels, the weights and the steps of a bundle with one model.
#pragma once

#include "kiln/support/parallel.h"
#include "lib/bundle/bundle.h"
#include "lib/codegen/kernel_writer.h"

namespace kiln::codegen {

class BundleBuilder {
 public:
  BundleBuilder(const Target& target, LoweredModel& model);

  Plan& plan() { return plan_; }
  /// Equal weights get one index. The bundle holds `weight` in place of `bytes`, which it gives when loaded.
  int64_t weightIndex(const Buffer& bytes, Weight weight);
  int64_t tensorIndex(const Stage& stage);

  void addCopy(const Stage& source, const Stage& destination, const Expr& offset);
  /// Packs the kernel's weights, which changes its body.
  void addDispatch(LoweredKernel& kernel, const Schedule& schedule);
  /// The steps that run a written shader.
  void addShader(const KernelShader& shader, const std::string& label, const Expr& operations,
                 const Expr& traffic);
  KernelWriter& writer() { return writer_; }
  /// Waits for the shaders to compile. The builder cannot be used afterwards.
  Bundle finish();

 private:
  Weight weightOf(const Stage& constant, const Pooled& pooled) const;
  std::vector<BufferRange> makeRanges(const std::vector<Binding>& bindings, const Pooled& pooled);
  void addCode(const KernelShader& shader, const std::string& label);

  const Target& target_;
  const LoweredModel& model_;
  KernelWriter writer_;
  Bundle bundle_;
  Plan plan_;
  std::deque<KernelCode> code_;
  std::deque<DeviceNeeds> needs_;  ///< of each in `code_`
  std::unordered_map<std::string, int64_t> kernels_;
  std::unordered_map<std::string_view, int64_t> weights_;
  std::unordered_map<const Stage*, int64_t> tensors_;
  /// Compiles shaders on the other cores while the next are written. It is last so that it stops first.
  TaskQueue tasks_;
};

}  // namespace kiln::codegen
