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
  /// The same with cooperative matrices or integer dot products, or empty. It takes the same arguments and
  /// grid.
  std::string secondText{};
  int64_t matrixSide = 0;  ///< It is 0 for dot products.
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
  /// Given the scalar form, it writes the one with cooperative matrices.
  KernelShader writeOne(const LoweredKernel& kernel, const Schedule& schedule,
                        const KernelShader* scalarForm = nullptr);
  KernelShader finish(ScheduledShader scheduled, const Schedule& schedule, bool keepsInt64);
  void addSecondForm(const LoweredKernel& kernel, KernelShader& shader);
  bool isWithinLimit(const std::string& text) const;

  struct Written {
    KernelShader shader;
    std::vector<const Stage*> sources;
  };

  const Target& target_;
  LoweredModel& model_;
  const Stage& zeros_;
  std::unordered_map<std::string, Written> written_;
};

}  // namespace kiln::codegen
