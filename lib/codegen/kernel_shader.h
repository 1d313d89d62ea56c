// From one kernel and its schedule to GLSL.
#pragma once

#include "lib/schedule/emit/buffers.h"
#include "lib/schedule/schedule.h"

namespace kiln::vulkan {

struct KernelShader {
  std::string text;
  /// The same with cooperative matrices, or empty. It takes the same arguments and grid.
  std::string matrixText;
  std::vector<Binding> reads;
  std::vector<Binding> writes;
  Pooled pooled;
  std::vector<Expr> sizes;
  std::array<Expr, 3> grid;
  bool bindsResult = false;
  /// The schedule that was asked for, or a smaller one if that made too much code.
  Schedule schedule{};
  /// The sizes that do not fit in the push constants. They must be written to `sizeTable` first.
  std::vector<Expr> spilledSizes{};
  const Stage* sizeTable = nullptr;

  int64_t pushBytes(const Target& target) const;
};

/// Writes shaders. The layers of a model repeat, so it remembers what it has written.
class KernelWriter {
 public:
  KernelWriter(const Target& target, Program& program);

  /// Packs the kernel's weights, which changes its body.
  KernelShader write(Stage& kernel, const Schedule& schedule);

 private:
  KernelShader emitWithinLimit(const Stage& kernel, Schedule schedule, bool offersMatrices);
  KernelShader emit(const Stage& kernel, const Schedule& schedule, bool usesMatrices,
                    bool spillsSizes = false);

  struct Written {
    KernelShader shader;
    std::vector<const Stage*> sources;
  };

  const Target& target_;
  Program& program_;
  const Stage& zeros_;
  std::unordered_map<std::string, Written> written_;
};

}  // namespace kiln::vulkan
