// From one kernel and its schedule to the shader IR.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/schedule/emit/pooling.h"
#include "lib/schedule/schedule.h"
#include "lib/shader/shader.h"

namespace kiln::codegen {

struct ScheduledShader {
  shader::Shader shader;
  std::map<int, const Stage*> stages;  ///< by the places of their arrays
  Pooled pooled;
};

struct ShaderChoices {
  bool usesMatrices = false;
  /// Bindings to leave for arrays that a pass will add.
  int64_t spareBindings = 0;
};

/// Whether the kernel also gets a form with cooperative matrices or integer dot products. Ask before the
/// weights are packed.
bool offersMatrices(const LoweredKernel& kernel, const Schedule& schedule, const Target& target);
/// Lays the kernel's weights out as the schedule reads them, which changes its body.
void prepareWeights(LoweredKernel& kernel, const Schedule& schedule, const Target& target, Program& program);

/// No pass has run on the result.
ScheduledShader writeShader(const LoweredKernel& kernel, const Schedule& schedule, const Target& target,
                            Program& program, const ShaderChoices& choices = {});

}  // namespace kiln::codegen
