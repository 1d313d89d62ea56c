#include "lib/schedule/write_shader.h"

#include "lib/schedule/candidates.h"
#include "lib/schedule/schedules.h"
#include "lib/schedule/weights/packing.h"
#include "lib/schedule/weights/word_weights.h"

namespace kiln::codegen {
namespace {

using Kind = Schedule::Kind;

void emitScheduled(Builder& b, Tensors& tensors, const LoweredKernel& kernel, const Schedule& schedule,
                   bool usesMatrices) {
  Emitter emitter(b, tensors, *kernel.stage);
  switch (schedule.kind) {
    case Kind::Plugin: return emitPluginKernel(emitter, *kernel.stage);
    case Kind::Scatter: return emitScatter(emitter, *kernel.stage);
    case Kind::Map: return emitMap(emitter, kernel, schedule);
    case Kind::RegisterTiles: return emitRegisterTiles(emitter, kernel, schedule);
    case Kind::SharedTiles: return emitSharedTiles(emitter, kernel, schedule, usesMatrices);
    case Kind::MatrixVector: return emitMatrixVector(emitter, kernel, schedule);
    case Kind::Rows: return emitRows(emitter, kernel, schedule);
    case Kind::Attention: return emitAttention(emitter, kernel, schedule);
    case Kind::AttentionTiles: return emitAttentionTiles(emitter, kernel, schedule, usesMatrices);
    case Kind::Serial: break;
  }
}

}  // namespace

bool offersMatrices(const LoweredKernel& kernel, const Schedule& schedule, const Target& target) {
  if (schedule.kind == Kind::AttentionTiles) return attentionSuitsMatrices(kernel, target);
  return schedule.kind == Kind::SharedTiles &&
         (suitsCooperativeMatrices(kernel, target) || !isReal(kernel.reduction.type()));
}

void prepareWeights(LoweredKernel& kernel, const Schedule& schedule, const Target& target,
                    LoweredModel& model) {
  // Panels of one 128-byte line pad little, and a row of invocations still reads whole lines.
  constexpr int64_t cacheLine = 32;
  constexpr int64_t coalesced = 8;
  if (schedule.kind == Kind::SharedTiles || schedule.kind == Kind::MatrixVector) {
    packWeights(kernel, model, cacheLine,
                schedule.kind == Kind::SharedTiles && suitsCooperativeMatrices(kernel, target)
                    ? shader::halvesInQuad
                    : 1);
  } else if (schedule.kind == Kind::RegisterTiles) {
    packWeights(kernel, model, std::max(schedule.vectors * target.simdWidth, coalesced));
  }
  if (schedule.kind != Kind::Plugin) packSubByteWeights(*kernel.stage, model.program);
  kernel = LoweredKernel(*kernel.stage);
}

void emitKernel(Builder& b, Tensors& tensors, const LoweredKernel& kernel, const Schedule& schedule,
                bool usesMatrices) {
  const Target& target = b.target();
  const auto emit = [&](const Schedule& chosen) {
    b.closing([&] { emitScheduled(b, tensors, kernel, chosen, usesMatrices); });
  };
  const auto few = scheduleForFewRows(kernel, target, schedule);
  if (!few) return emit(schedule);

  b.localIndex(target.isSimd() ? target.workgroupSize : schedule.workgroupSize());
  std::array<Expr, 3>& grid = b.shader().grid;
  std::array<Expr, 3> fewGrid;
  const auto emitFew = [&] {
    emit(few->schedule);
    fewGrid = grid;
  };
  b.when(b.apply(Opcode::LessEqual, {b.integer(0), b.index(few->nonNegative)}), emitFew,
         [&] { emit(schedule); });
  const Expr isFew = clamp(few->nonNegative + 1, 0, 1);
  for (size_t axis = 0; axis < grid.size(); ++axis)
    grid[axis] = isFew * fewGrid[axis] + (1 - isFew) * grid[axis];
}

ScheduledShader writeShader(const LoweredKernel& kernel, const Schedule& schedule, const Target& target,
                            Program& program, bool usesMatrices) {
  shader::Shader shader;
  Builder b(shader, target);
  Tensors tensors(b, *kernel.stage, poolSources(*kernel.stage, target, program));
  emitKernel(b, tensors, kernel, schedule, usesMatrices);
  return {std::move(shader), tensors.stages(), tensors.pooled()};
}

}  // namespace kiln::codegen
