// From one kernel to the source of its shader, and the arguments that the shader takes.
#pragma once

#include <unordered_map>

#include "lib/schedule/write_shader.h"

namespace kiln::codegen {

/// A range of a stage that a kernel takes.
struct Binding {
  const Stage* stage;
  Expr offset;  ///< in bytes
  Expr bytes;
};

struct KernelShader {
  /// The schedule that was asked for, or a smaller one if that made too much code.
  Schedule schedule;
  std::string text{};
  /// The same with cooperative matrices, integer dot products or the target's optional features, or empty. It
  /// takes the same arguments and grid.
  std::string secondText{};
  int64_t matrixSide = 0;  ///< It is 0 unless that uses cooperative matrices.
  std::vector<Binding> reads{};
  std::vector<Binding> writes{};
  Pooled pooled{};
  std::vector<Expr> sizes{};
  std::array<Expr, 3> grid{};
  int64_t pushConstantBytes = 0;
  bool bindsResult = false;
  std::vector<Expr> table{};  ///< see `Step::table`
};

/// The layers of a model repeat, so this remembers what it has written.
class KernelWriter {
 public:
  KernelWriter(const Target& target, LoweredModel& model);

  /// Packs the kernel's weights, which changes its body.
  KernelShader write(LoweredKernel& kernel, const Schedule& schedule);
  /// Returns nothing if they are too much for one shader.
  std::optional<KernelShader> write(const SerialKernels& serial, const SerialLoop* loop = nullptr);

 private:
  KernelShader writeWithinLimit(const LoweredKernel& kernel, Schedule schedule, bool hasMatrices);
  KernelShader finish(ScheduledShader scheduled, const Schedule& schedule, const Target& target,
                      bool keepsInt64 = false);
  void addSecondForm(const LoweredKernel& kernel, bool hasMatrices, KernelShader& shader);
  bool isWithinLimit(const std::string& text) const;

  struct Written {
    KernelShader shader;
    std::vector<const Stage*> sources;
  };

  const Target& target_;
  Target withOptionalFeatures_;
  LoweredModel& model_;
  const Stage& zeros_;
  std::unordered_map<std::string, Written> written_;
};

}  // namespace kiln::codegen
