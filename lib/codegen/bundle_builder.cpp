#include "lib/codegen/bundle_builder.h"

#include <algorithm>

#include "backends/vulkan/printer/reflection.h"
#include "kiln/kernel/traversal.h"
#include "kiln/support/version.h"
#include "lib/lower/analysis.h"
#include "lib/lower/work.h"
#include "lib/schedule/candidates.h"

namespace kiln::vulkan {
namespace {

bool usesFloat64(const Stage& kernel) {
  return std::ranges::any_of(nodesOf(kernel.body),
                             [](const Value& node) { return node.type() == ElementType::Float64; });
}

}  // namespace

BundleBuilder::BundleBuilder(const Target& target, Program& program)
    : target_(target), program_(program), writer_(target, program) {
  bundle_.producer = concat("kiln ", version);
  bundle_.target = target.name;
  bundle_.needs = target.baseNeeds();
}

int64_t BundleBuilder::weightIndex(const Buffer& bytes) {
  const auto [place, isNew] = weights_.emplace(bytes.view(), bundle_.weights.size());
  if (isNew) bundle_.weights.push_back(bytes);
  return place->second;
}

int64_t BundleBuilder::tensorIndex(const Stage& stage) {
  if (stage.storage) return tensorIndex(*stage.storage);
  const auto [place, isNew] = tensors_.emplace(&stage, plan_.tensorBytes.size());
  if (isNew) plan_.tensorBytes.push_back(storageBytes(stage));
  return place->second;
}

std::vector<BufferRange> BundleBuilder::makeRanges(const std::vector<Binding>& bindings) {
  std::vector<BufferRange> ranges;
  ranges.reserve(bindings.size());
  for (const auto& [stage, offset, bytes] : bindings) {
    ranges.push_back({stage->data.has_value(),
                      stage->data ? weightIndex(stage->data->bytes()) : tensorIndex(*stage), offset, bytes});
  }
  return ranges;
}

void BundleBuilder::addCopy(const Stage& source, const Stage& destination, const Expr& offset) {
  const Expr bytes = storageBytes(source);
  if (bytes == 0) return;
  plan_.steps.push_back({.kind = Step::Kind::Copy,
                         .label = destination.label,
                         .reads = {{false, tensorIndex(source), 0, bytes}},
                         .writes = {{false, tensorIndex(destination), offset * byteSize(source.type), bytes}},
                         .traffic = 2 * bytes});
}

void BundleBuilder::addCode(const KernelShader& shader, const std::string& label) {
  const Schedule& schedule = shader.schedule;
  const bool addresses = target_.isSimd();
  KernelCode code{nameOf(schedule.kind, target_),
                  addresses ? BufferAccess::Addresses : BufferAccess::Descriptors,
                  std::ssize(shader.reads) + std::ssize(shader.writes), std::ssize(shader.sizes)};
  code.bindsResult = shader.bindsResult;
  const int64_t pushBytes = shader.pushBytes(target_);
  if (!addresses && code.bufferCount > target_.bindings.mostBuffers) {
    throw InputError("its kernel needs ", code.bufferCount, " bindings of at most ",
                     target_.bindings.largestRange, " bytes, and the target ", target_.name, " has ",
                     target_.bindings.mostBuffers, "; use smaller tensors, or a target that has more");
  }
  // The pipeline's layout has room for these even if the code never reads them.
  bundle_.needs.include({{}, {{"maxPushConstantsSize", pushBytes}}});
  code.source = shader.text;
  labels_.push_back(label);
  shaders_.add({label, shader.text, target_.cacheFolder});
  if (!shader.matrixText.empty()) {
    shaders_.add({label, shader.matrixText, target_.cacheFolder});
    code.withMatrices = MatrixCode{
        {schedule.rows * schedule.groupRows, schedule.vectors * schedule.groupColumns, schedule.steps},
        schedule.workgroupSize()};
    code.withMatrices->source = shader.matrixText;
  }
  bundle_.kernels.push_back(std::move(code));
}

void BundleBuilder::writeSizes(const std::vector<Expr>& sizes, const Stage& table) {
  constexpr size_t sizesPerKernel = 8;
  for (size_t first = 0; first < sizes.size(); first += sizesPerKernel) {
    const std::vector<Expr> part = sublist(sizes, first, std::min(first + sizesPerKernel, sizes.size()));
    Stage& kernel = program_.compute(table.type, {std::ssize(part)}, [&](const Indices& at) {
      return cast(elementOf(part, at[0]), table.type);
    });
    addDispatch(kernel, {});
    addCopy(kernel, table, static_cast<int64_t>(first));
  }
}

void BundleBuilder::addDispatch(Stage& kernel, const Schedule& schedule) {
  if (usesFloat64(kernel)) target_.checkNeeds({{"shaderFloat64"}, {}});
  const Expr operations = countOperations(kernel);
  const KernelShader shader = writer_.write(kernel, schedule);
  for (const auto& [source, home] : shader.pooled) {
    if (!source->data) addCopy(*source, *home.pool, home.start);
  }
  if (shader.sizeTable) writeSizes(shader.spilledSizes, *shader.sizeTable);
  const auto [place, isNew] = kernels_.emplace(shader.text + shader.matrixText, bundle_.kernels.size());
  plan_.steps.push_back({.kind = Step::Kind::Dispatch,
                         .label = kernel.label,
                         .reads = makeRanges(shader.reads),
                         .writes = makeRanges(shader.writes),
                         .sizes = shader.sizes,
                         .kernel = place->second,
                         .grid = shader.grid,
                         .operations = operations,
                         .traffic = countTraffic(kernel)});
  if (isNew) addCode(shader, kernel.label);
}

Bundle BundleBuilder::finish() {
  const std::vector<Buffer> modules = shaders_.finish();
  auto module = modules.begin();
  for (size_t i = 0; i < bundle_.kernels.size(); ++i) {
    KernelCode& kernel = bundle_.kernels[i];
    kernel.spirv = *module++;
    try {
      const DeviceNeeds needs = reflect(kernel.spirv).needs;
      target_.checkNeeds(needs);
      bundle_.needs.include(needs);
    } catch (const Error& error) {
      throw error.within(quote(labels_[i]));
    }
    if (auto& matrices = kernel.withMatrices) {
      matrices->spirv = *module++;
      matrices->needs = reflect(matrices->spirv).needs;
    }
  }
  bundle_.plans.push_back(std::move(plan_));
  return std::move(bundle_);
}

}  // namespace kiln::vulkan
