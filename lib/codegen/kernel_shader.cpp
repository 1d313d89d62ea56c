#include "lib/codegen/kernel_shader.h"

#include <algorithm>

#include "backends/vulkan/printer/spirv.h"
#include "kiln/kernel/traversal.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/fingerprint.h"
#include "lib/schedule/schedules.h"
#include "lib/schedule/weights/packing.h"
#include "lib/schedule/weights/word_weights.h"

namespace kiln::vulkan {
namespace {

using Kind = Schedule::Kind;

void prepareWeights(Stage& kernel, const Schedule& schedule, const Target& target, Program& program) {
  // Panels of one 128-byte line pad little, and a row of invocations still reads whole lines.
  constexpr int64_t cacheLine = 32;
  constexpr int64_t coalesced = 8;
  if (schedule.kind == Kind::SharedTiles || schedule.kind == Kind::MatrixVector) {
    packWeights(kernel, program, cacheLine);
  } else if (schedule.kind == Kind::RegisterTiles) {
    packWeights(kernel, program, std::max(schedule.vectors * target.simdWidth, coalesced));
  }
  if (schedule.kind != Kind::Custom) packSubByteWeights(kernel, program);
}

void emitScheduled(Shader& shader, Buffers& buffers, const Stage& kernel, const Schedule& schedule,
                   Multiplier multiplier) {
  const Target& target = shader.target();
  Emitter emitter(shader, buffers,
                  target.hasHalfPartials && kernel.isHalfProduct && target.allows("shaderFloat16"));
  switch (schedule.kind) {
    case Kind::Custom: return emitCustomKernel(shader, buffers, kernel);
    case Kind::Scatter: return emitScatter(emitter, buffers, kernel);
    case Kind::Map: return emitMap(emitter, kernel, schedule);
    case Kind::RegisterTiles: return emitRegisterTiles(emitter, kernel, schedule);
    case Kind::SharedTiles: return emitSharedTiles(emitter, kernel, schedule, multiplier);
    case Kind::MatrixVector: return emitMatrixVector(emitter, kernel, schedule);
    case Kind::Rows: return emitRows(emitter, kernel, schedule);
    case Kind::Attention: return emitAttention(emitter, kernel, schedule);
  }
}

/// The time that a driver takes to compile a kernel grows faster than its size.
constexpr size_t mostSpirvBytes = 1 << 20;

bool isWithinLimit(const Stage& kernel, const std::string& text) {
  // SPIR-V is two to four times as long as its source, so only a close call is compiled to find out.
  if (text.size() < mostSpirvBytes / 6) return true;
  return text.size() < mostSpirvBytes / 2 && compileShader({kernel.label, text}).size() <= mostSpirvBytes;
}

}  // namespace

int64_t KernelShader::pushBytes(const Target& target) const {
  return 4 * std::ssize(sizes) + (target.isSimd() ? 8 * (std::ssize(reads) + std::ssize(writes)) : 0);
}

KernelWriter::KernelWriter(const Target& target, Program& program)
    : target_(target),
      program_(program),
      zeros_(program.constant({ElementType::Uint8,
                               {Buffers::zeroPageBytes},
                               Buffer(std::string(Buffers::zeroPageBytes, '\0'))})) {}

KernelShader KernelWriter::emit(const Stage& kernel, const Schedule& schedule, bool usesMatrices,
                                bool spillsSizes) {
  // A plugin's GLSL is written for real 64-bit integers.
  Shader shader(target_, !target_.allows("shaderInt64") && schedule.kind != Kind::Custom, spillsSizes);
  Buffers buffers(shader, kernel, zeros_, program_);
  const Multiplier multiplier = usesMatrices ? Multiplier::CooperativeMatrices : Multiplier::Scalars;
  std::array<Expr, 3> grid;
  if (const auto few = scheduleForFewRows(kernel, target_, schedule)) {
    shader.localIndex(target_.isSimd() ? target_.workgroupSize : schedule.workgroupSize());
    shader.open(concat("if (", shader.index(few->nonNegative).text, " >= 0)"));
    emitScheduled(shader, buffers, kernel, few->schedule, multiplier);
    grid = shader.grid();
    shader.close();
    shader.open("else");
    emitScheduled(shader, buffers, kernel, schedule, multiplier);
    shader.close();
    const Expr isFew = clamp(few->nonNegative + 1, 0, 1);
    for (size_t axis = 0; axis < grid.size(); ++axis)
      grid[axis] = isFew * grid[axis] + (1 - isFew) * shader.grid()[axis];
  } else {
    emitScheduled(shader, buffers, kernel, schedule, multiplier);
    grid = shader.grid();
  }
  const std::vector<Expr> spilled = shader.spilledSizes();
  const Stage* table = nullptr;
  if (!spilled.empty()) {
    program_.setLabel(kernel.label);
    table = &program_.input(ElementType::Int32, {std::ssize(spilled)});
    shader.global(concat("int spilledSize(int i) { return ", buffers.loadText(*table, "i"), "; }"));
  }
  KernelShader written{buffers.finish(),
                       {},
                       buffers.reads(),
                       buffers.writes(),
                       buffers.pooled(),
                       shader.pushedSizes(),
                       grid,
                       buffers.bindsResult(),
                       schedule,
                       spilled,
                       table};
  if (!spillsSizes && written.pushBytes(target_) > target_.mostPushConstantBytes)
    return emit(kernel, schedule, usesMatrices, true);
  return written;
}

KernelShader KernelWriter::emitWithinLimit(const Stage& kernel, Schedule schedule, bool offersMatrices) {
  while (true) {
    KernelShader shader = emit(kernel, schedule, false);
    if (offersMatrices && schedule.kind == Kind::SharedTiles) {
      KernelShader other = emit(kernel, schedule, true);
      if (other.sizes != shader.sizes || other.spilledSizes != shader.spilledSizes ||
          other.grid != shader.grid || other.reads.size() != shader.reads.size())
        throw InternalError("the two forms of a product take different arguments");
      shader.matrixText = std::move(other.text);
    }
    if (schedule.kind == Kind::Custom ||
        (isWithinLimit(kernel, shader.text) && isWithinLimit(kernel, shader.matrixText)))
      return shader;
    const auto smaller = smallerSchedule(schedule);
    if (!smaller)
      throw InputError(
          "its kernel would be over 1 MiB of SPIR-V; pin the dynamic dimensions with --input_shape");
    schedule = *smaller;
  }
}

KernelShader KernelWriter::write(Stage& kernel, const Schedule& schedule) {
  const bool offersMatrices = schedule.kind == Kind::SharedTiles && suitsCooperativeMatrices(kernel, target_);
  prepareWeights(kernel, schedule, target_, program_);
  const std::vector<const Stage*> sources = sourcesOf(kernel.body);
  std::string key =
      concat(schedule, offersMatrices ? '+' : ' ', kernel.isPinned ? 'p' : ' ', fingerprint(kernel));
  if (const auto found = written_.find(key); found != written_.end()) {
    auto [shader, earlier] = found->second;
    for (Binding& read : shader.reads) {
      if (read.stage != &zeros_)
        read.stage = sources[std::ranges::find(earlier, read.stage) - earlier.begin()];
    }
    for (Binding& write : shader.writes) write.stage = &kernel;
    return shader;
  }

  KernelShader shader = emitWithinLimit(kernel, schedule, offersMatrices);
  // A pool and a table of sizes belong to this kernel alone.
  if (shader.pooled.empty() && !shader.sizeTable) written_.emplace(std::move(key), Written{shader, sources});
  return shader;
}

}  // namespace kiln::vulkan
