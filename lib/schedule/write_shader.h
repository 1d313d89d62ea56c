// From one kernel and its schedule to the shader IR.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/schedule/emit/tensors.h"
#include "lib/schedule/schedule.h"
#include "lib/shader/shader.h"

namespace kiln::codegen {

struct ScheduledShader {
  shader::Shader shader;
  std::map<int, const Stage*> stages;  ///< by the places of their arrays
  Pooled pooled;
};

/// Whether the kernel also gets a form with cooperative matrices or integer dot products. Ask before the
/// weights are packed.
bool offersMatrices(const LoweredKernel& kernel, const Schedule& schedule, const Target& target);
/// Lays the kernel's weights out as the schedule reads them, which changes its body.
void prepareWeights(LoweredKernel& kernel, const Schedule& schedule, const Target& target,
                    LoweredModel& model);

/// No pass has run on the result.
ScheduledShader writeShader(const LoweredKernel& kernel, const Schedule& schedule, const Target& target,
                            Program& program, bool usesMatrices = false);
/// The same for serial kernels, which are repeated if they are a trip of `loop`. The result is their pool.
ScheduledShader writeSerial(const SerialKernels& serial, const SerialLoop* loop, const Target& target,
                            LoweredModel& model);

/// Adds one kernel to a shader.
void emitKernel(Builder& b, Tensors& tensors, const LoweredKernel& kernel, const Schedule& schedule,
                bool usesMatrices = false);

}  // namespace kiln::codegen
