#include "lib/codegen/kernel_writer.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/codegen/backend.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/fingerprint.h"
#include "lib/schedule/schedules.h"
#include "lib/shader/passes/passes.h"

namespace kiln::codegen {
namespace {

using Space = shader::Array::Space;

/// The time that a driver takes to compile a kernel grows faster than its size.
constexpr size_t mostKernelBytes = 1 << 20;

void addBindings(const Stage& stage, const BindingLimits& limits, std::vector<Binding>& bindings) {
  const Expr bytes = stage.start * byteSize(stage.type) + storageBytes(stage);
  const int64_t count = bindingsFor(stage, limits);
  for (int64_t part = 0; part < count; ++part) {
    const int64_t offset = part * limits.largestRange;
    bindings.push_back({&stage, offset, part + 1 < count ? limits.largestRange : bytes - offset});
  }
}

}  // namespace

KernelWriter::KernelWriter(const Target& target, LoweredModel& model)
    : target_(target),
      withOptionalFeatures_(target),
      model_(model),
      zeros_(model.program.constant(
          {ElementType::Uint8, {shader::zeroPageBytes}, Buffer(std::string(shader::zeroPageBytes, '\0'))})) {
  withOptionalFeatures_.offer.include({target.optionalFeatures, {}});
}

KernelShader KernelWriter::finish(ScheduledShader scheduled, const Schedule& schedule, const Target& target,
                                  bool keepsInt64) {
  auto& [shader, stages, pooled] = scheduled;
  lowerShader(shader, target, {model_.growingSizes, keepsInt64});
  KernelShader result{.schedule = schedule,
                      .text = backendFor(target).print(shader, target),
                      .pooled = pooled,
                      .sizes = shader.sizes,
                      .grid = shader.grid,
                      .pushConstantBytes = shader.pushConstantBytes(target_),
                      .bindsResult = shader.bindsResult,
                      .table = shader.table};
  for (const int place : shader.arguments()) {
    const Space space = shader.arrays[place].space;
    if (space == Space::Sizes) continue;
    addBindings(space == Space::Zeros ? zeros_ : *stages.at(place), target_.bindings,
                space == Space::Result ? result.writes : result.reads);
  }
  return result;
}

std::optional<KernelShader> KernelWriter::write(const SerialKernels& serial, const SerialLoop* loop) {
  KernelShader shader = finish(writeSerial(serial, loop, target_, model_), {Schedule::Kind::Serial}, target_);
  const bool fits = std::ssize(shader.reads) < target_.bindings.mostBuffers && isWithinLimit(shader.text);
  return fits ? std::optional(std::move(shader)) : std::nullopt;
}

// Compiled code is two to four times as long as its source, so only a close call is compiled to find out.
bool KernelWriter::isWithinLimit(const std::string& text) const {
  if (text.size() < mostKernelBytes / 6) return true;
  return text.size() < mostKernelBytes / 2 &&
         backendFor(target_).compile(text, target_).size() <= mostKernelBytes;
}

// The two forms take the same arguments, so the sizes that only this one needs come after the others.
void KernelWriter::addSecondForm(const LoweredKernel& kernel, bool hasMatrices, KernelShader& shader) {
  ScheduledShader scheduled =
      writeShader(kernel, shader.schedule, withOptionalFeatures_, model_.program, hasMatrices);
  scheduled.shader.sizes = shader.sizes;
  scheduled.shader.table = shader.table;
  KernelShader other = finish(std::move(scheduled), shader.schedule, withOptionalFeatures_);
  if (other.text == shader.text || other.table.empty() != shader.table.empty()) return;
  if (other.grid != shader.grid ||
      !std::ranges::equal(other.reads, shader.reads, {}, &Binding::bytes, &Binding::bytes))
    throw InternalError("the two forms of a kernel take different arguments");
  shader.secondText = std::move(other.text);
  shader.matrixSide = hasMatrices && isReal(kernel.reduction.type()) ? shader::matrixSide : 0;
  shader.sizes = std::move(other.sizes);
  shader.table = std::move(other.table);
  shader.pushConstantBytes = other.pushConstantBytes;
}

KernelShader KernelWriter::writeWithinLimit(const LoweredKernel& kernel, Schedule schedule,
                                            bool hasMatrices) {
  for (;; hasMatrices = false) {
    const bool isPlugin = kernel.as<PluginKernel>() != nullptr;
    KernelShader shader =
        finish(writeShader(kernel, schedule, target_, model_.program, false), schedule, target_, isPlugin);
    if (hasMatrices || !target_.optionalFeatures.empty()) addSecondForm(kernel, hasMatrices, shader);
    if (isPlugin || (isWithinLimit(shader.text) && isWithinLimit(shader.secondText))) return shader;
    const auto smaller = kernel.as<RowProducts>() ? std::nullopt : smallerSchedule(schedule);
    if (!smaller)
      throw InputError("its kernel would be over 1 MiB; pin the dynamic dimensions with --input_shape");
    schedule = *smaller;
  }
}

KernelShader KernelWriter::write(LoweredKernel& kernel, const Schedule& schedule) {
  const bool hasMatrices = offersMatrices(kernel, schedule, target_);
  prepareWeights(kernel, schedule, target_, model_);
  const Stage& stage = *kernel.stage;
  const std::vector<const Stage*> sources = sourcesOf(stage.body);
  std::string key = concat(schedule, hasMatrices ? '+' : ' ', stage.isPinned ? 'p' : ' ', fingerprint(stage));
  if (const auto found = written_.find(key); found != written_.end()) {
    auto [shader, earlier] = found->second;
    for (Binding& read : shader.reads) {
      if (read.stage != &zeros_)
        read.stage = sources[std::ranges::find(earlier, read.stage) - earlier.begin()];
    }
    for (Binding& write : shader.writes) write.stage = &stage;
    return shader;
  }

  KernelShader shader = writeWithinLimit(kernel, schedule, hasMatrices);
  // A pool belongs to this kernel alone.
  if (shader.pooled.empty()) written_.emplace(std::move(key), Written{shader, sources});
  return shader;
}

}  // namespace kiln::codegen
