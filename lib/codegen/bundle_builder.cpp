#include "lib/codegen/bundle_builder.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "kiln/support/version.h"
#include "lib/codegen/backend.h"
#include "lib/lower/analysis.h"
#include "lib/lower/work.h"
#include "lib/schedule/candidates.h"
#include "lib/support/error_context.h"

namespace kiln::codegen {
namespace {

bool usesFloat64(const Stage& kernel) {
  return std::ranges::any_of(nodesOf(kernel.body),
                             [](const Value& node) { return node.type() == ElementType::Float64; });
}

/// Compiles the kernel's source, and returns what a device needs to run it in its first form.
DeviceNeeds compileCode(KernelCode& code, const Target& target) {
  const Backend& backend = backendFor(target);
  if (auto& second = code.secondForm) {
    second->binary = backend.compile(second->source, target);
    second->needs = backend.needsOf(second->binary);
  }
  code.binary = backend.compile(code.source, target);
  DeviceNeeds needs = backend.needsOf(code.binary);
  target.checkNeeds(needs);
  return needs;
}

}  // namespace

BundleBuilder::BundleBuilder(const Target& target, LoweredModel& model)
    : target_(target), model_(model), writer_(target, model) {
  bundle_.producer = concat("kiln ", version);
  bundle_.target = target.name;
  bundle_.needs = target.baseNeeds();
}

int64_t BundleBuilder::weightIndex(const Buffer& bytes, Weight weight) {
  const auto [place, isNew] = weights_.emplace(bytes.view(), bundle_.weights.size());
  if (isNew) bundle_.weights.push_back(std::move(weight));
  return place->second;
}

int64_t BundleBuilder::tensorIndex(const Stage& stage) {
  if (stage.storage) return tensorIndex(*stage.storage);
  const auto [place, isNew] = tensors_.emplace(&stage, plan_.tensorBytes.size());
  if (isNew) plan_.tensorBytes.push_back(storageBytes(stage));
  return place->second;
}

Weight BundleBuilder::weightOf(const Stage& constant, const Pooled& pooled) const {
  const auto partOf = [&](const Stage* stage) {
    const auto matrix = model_.matrices.find(stage);
    return matrix == model_.matrices.end() ? WeightPart{stage->data->bytes()} : matrix->second;
  };
  Weight members;
  for (const auto& [member, home] : pooled) {
    if (home.pool == &constant) members.push_back(partOf(member));
  }
  return members.empty() ? Weight{partOf(&constant)} : members;
}

std::vector<BufferRange> BundleBuilder::makeRanges(const std::vector<Binding>& bindings,
                                                   const Pooled& pooled) {
  std::vector<BufferRange> ranges;
  ranges.reserve(bindings.size());
  for (const auto& [stage, offset, bytes] : bindings) {
    ranges.push_back(
        {stage->data.has_value(),
         stage->data ? weightIndex(stage->data->bytes(), weightOf(*stage, pooled)) : tensorIndex(*stage),
         offset, bytes});
  }
  return ranges;
}

void BundleBuilder::addCopy(const Stage& source, const Stage& destination, const Expr& offset) {
  const Expr bytes = storageBytes(source);
  if (bytes == 0 || &ownerOf(source) == &ownerOf(destination)) return;
  plan_.steps.push_back({.kind = Step::Kind::Copy,
                         .label = destination.label,
                         .reads = {{false, tensorIndex(source), 0, bytes}},
                         .writes = {{false, tensorIndex(destination), offset * byteSize(source.type), bytes}},
                         .traffic = 2 * bytes});
}

void BundleBuilder::addCode(const KernelShader& shader, const std::string& label) {
  const Schedule& schedule = shader.schedule;
  KernelCode& code =
      code_.emplace_back(nameOf(schedule.kind, target_), target_.access,
                         std::ssize(shader.reads) + std::ssize(shader.writes), std::ssize(shader.sizes));
  code.bindsResult = shader.bindsResult;
  code.source = shader.text;
  code.language = target_.language;
  code.resultCount = std::ssize(shader.writes);
  if (target_.access == BufferAccess::Descriptors && code.bufferCount > target_.bindings.mostBuffers) {
    throw InputError("its kernel needs ", code.bufferCount, " bindings of at most ",
                     target_.bindings.largestRange, " bytes, and the target ", target_.name, " has ",
                     target_.bindings.mostBuffers, "; use smaller tensors, or a target that has more");
  }
  if (!shader.table.empty()) {
    ++code.bufferCount;
    code.hasUniform = target_.access == BufferAccess::Descriptors;
  }
  if (!shader.secondText.empty()) {
    code.secondForm = SecondForm{.tile = {shader.matrixSide, shader.matrixSide, shader.matrixSide},
                                 .workgroupSize = schedule.workgroupSize(),
                                 .source = shader.secondText};
  }
  // The pipeline's layout has room for these even if the code never reads them.
  bundle_.needs.include({{}, {{"maxPushConstantsSize", shader.pushConstantBytes}}});
  tasks_.add([&code, &needs = needs_.emplace_back(), &target = target_, label] {
    needs = withContext(quote(label), [&] { return compileCode(code, target); });
  });
}

void BundleBuilder::addDispatch(LoweredKernel& lowered, const Schedule& schedule) {
  const Stage& kernel = *lowered.stage;
  if (usesFloat64(kernel)) target_.checkNeeds({{"shaderFloat64"}, {}});
  if (lowered.as<PluginKernel>()) target_.requireGlsl("the GLSL of its custom operator");
  const Expr operations = countOperations(lowered);
  const KernelShader shader = writer_.write(lowered, schedule);
  addShader(shader, kernel.label, operations, countTraffic(kernel));
}

void BundleBuilder::addShader(const KernelShader& shader, const std::string& label, const Expr& operations,
                              const Expr& traffic) {
  for (const auto& [source, home] : shader.pooled) {
    if (!source->data) addCopy(*source, *home.pool, home.start);
  }
  const auto [place, isNew] = kernels_.emplace(shader.text + shader.secondText, code_.size());
  plan_.steps.push_back({.kind = Step::Kind::Dispatch,
                         .label = label,
                         .reads = makeRanges(shader.reads, shader.pooled),
                         .writes = makeRanges(shader.writes, {}),
                         .sizes = shader.sizes,
                         .kernel = place->second,
                         .grid = shader.grid,
                         .operations = operations,
                         .traffic = traffic,
                         .table = shader.table});
  if (isNew) addCode(shader, label);
}

Bundle BundleBuilder::finish() {
  tasks_.finish();
  bundle_.kernels.assign(std::move_iterator(code_.begin()), std::move_iterator(code_.end()));
  for (const DeviceNeeds& needs : needs_) bundle_.needs.include(needs);
  bundle_.plans.push_back(std::move(plan_));
  return std::move(bundle_);
}

}  // namespace kiln::codegen
