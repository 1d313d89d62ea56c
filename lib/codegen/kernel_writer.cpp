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
  const Expr bytes = storageBytes(stage);
  const int64_t count = bindingsFor(stage, limits);
  for (int64_t part = 0; part < count; ++part) {
    const int64_t offset = part * limits.largestRange;
    bindings.push_back({&stage, offset, part + 1 < count ? limits.largestRange : bytes - offset});
  }
}

}  // namespace

KernelWriter::KernelWriter(const Target& target, Program& program)
    : target_(target),
      program_(program),
      zeros_(program.constant(
          {ElementType::Uint8, {shader::zeroPageBytes}, Buffer(std::string(shader::zeroPageBytes, '\0'))})) {}

KernelShader KernelWriter::writeOne(const LoweredKernel& kernel, const Schedule& schedule,
                                    const KernelShader* scalarForm, bool spillsSizes) {
  auto [shader, stages, pooled] =
      writeShader(kernel, schedule, target_, program_, {scalarForm != nullptr, spillsSizes ? 1 : 0});
  if (scalarForm) shader.sizes = scalarForm->sizes;
  lowerShader(shader, target_,
              {.spillsSizes = spillsSizes, .keepsInt64 = kernel.as<PluginKernel>() != nullptr});
  if (!spillsSizes && !scalarForm && shader.pushConstantBytes(target_) > target_.mostPushConstantBytes)
    return writeOne(kernel, schedule, nullptr, true);
  KernelShader result{.schedule = schedule,
                      .text = backendFor(target_).print(shader, target_),
                      .pooled = pooled,
                      .sizes = shader.sizes,
                      .grid = shader.grid,
                      .pushConstantBytes = shader.pushConstantBytes(target_),
                      .bindsResult = shader.bindsResult,
                      .spilledSizes = shader.spilledSizes};
  for (const int place : shader.arguments()) {
    const shader::Array& array = shader.arrays[place];
    if (array.space == Space::Zeros) stages[place] = &zeros_;
    if (array.space == Space::Sizes) {
      program_.setLabel(kernel.stage->label);
      stages[place] = result.sizeTable = &program_.input(array.type, {array.count});
    }
    addBindings(*stages.at(place), target_.bindings,
                array.space == Space::Result ? result.writes : result.reads);
  }
  return result;
}

// Compiled code is two to four times as long as its source, so only a close call is compiled to find out.
bool KernelWriter::isWithinLimit(const std::string& text) const {
  if (text.size() < mostKernelBytes / 6) return true;
  return text.size() < mostKernelBytes / 2 &&
         backendFor(target_).compile(text, target_).size() <= mostKernelBytes;
}

// The two forms take the same arguments, so the sizes that only this one needs come after the others.
void KernelWriter::addMatrixForm(const LoweredKernel& kernel, KernelShader& shader) {
  if (shader.sizeTable) return;
  KernelShader other = writeOne(kernel, shader.schedule, &shader);
  if (other.pushConstantBytes > target_.mostPushConstantBytes) return;
  if (other.grid != shader.grid ||
      !std::ranges::equal(other.reads, shader.reads, {}, &Binding::bytes, &Binding::bytes))
    throw InternalError("the two forms of a matmul take different arguments");
  shader.matrixText = std::move(other.text);
  shader.matrixSide = isReal(kernel.reduction.type()) ? shader::matrixSide : 0;
  shader.sizes = std::move(other.sizes);
  shader.pushConstantBytes = other.pushConstantBytes;
}

KernelShader KernelWriter::writeWithinLimit(const LoweredKernel& kernel, Schedule schedule,
                                            bool hasMatrices) {
  for (;; hasMatrices = false) {
    KernelShader shader = writeOne(kernel, schedule);
    if (hasMatrices) addMatrixForm(kernel, shader);
    if (kernel.as<PluginKernel>() || (isWithinLimit(shader.text) && isWithinLimit(shader.matrixText)))
      return shader;
    const auto smaller = smallerSchedule(schedule);
    if (!smaller)
      throw InputError("its kernel would be over 1 MiB; pin the dynamic dimensions with --input_shape");
    schedule = *smaller;
  }
}

KernelShader KernelWriter::write(LoweredKernel& kernel, const Schedule& schedule) {
  const bool hasMatrices = offersMatrices(kernel, schedule, target_);
  prepareWeights(kernel, schedule, target_, program_);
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
  // A pool and a table of sizes belong to this kernel alone.
  if (shader.pooled.empty() && !shader.sizeTable) written_.emplace(std::move(key), Written{shader, sources});
  return shader;
}

}  // namespace kiln::codegen
