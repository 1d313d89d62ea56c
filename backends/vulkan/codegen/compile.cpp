#include "kiln/codegen/compile.h"

#include <algorithm>

#include "kiln/codegen/schedules.h"
#include "kiln/codegen/spirv.h"
#include "kiln/lower/analysis.h"
#include "kiln/support/version.h"

namespace kiln::vulkan {
namespace {

/// Returns the name of the schedule.
const char* emitKernel(Emitter& emitter, Stage& kernel, Program& program) {
  const Target& target = emitter.shader().target();
  if (suitsSharedTiles(kernel, target)) {
    emitSharedTiles(emitter, kernel, program);
    return "shared_tiles";
  }
  if (suitsRowReduction(kernel, target)) {
    emitRowReduction(emitter, kernel);
    return "row_reduction";
  }
  emitRegisterTiles(emitter, kernel, program);
  if (!findContraction(kernel)) return "map";
  return target.usesAddresses() ? "lane_select" : "register_tiles";
}

class BundleBuilder {
 public:
  BundleBuilder(const Ir& ir, const Target& target)
      : target_(target),
        model_(lower(ir, target.bindings)),
        zeros_(model_.program.constant({ElementType::Uint8,
                                        {Buffers::zeroPageBytes},
                                        Buffer(std::string(Buffers::zeroPageBytes, '\0'))})) {
    bundle_.producer = concat("kiln ", version);
    bundle_.target = target.name;
    bundle_.needs = baseNeeds(target);
    plan_.name = ir.getMainGraph().name();
    plan_.requirements = model_.requirements;
  }

  Bundle build() {
    for (const LoweredPort& input : model_.inputs) {
      Port& port = plan_.inputs.emplace_back(makePort(input));
      if (const auto& fallback = input.tensor->defaultValue()) {
        port.defaultWeight = weightIndex(fallback->bytes());
        port.defaultShape = fallback->shape();
      }
    }
    for (Stage* kernel : model_.kernels) {
      try {
        if (product(kernel->shape) != 0) addStep(*kernel);
      } catch (const Error& error) {
        throw error.within(quote(kernel->label));
      }
    }
    for (const LoweredPort& output : model_.outputs) plan_.outputs.push_back(makePort(output));

    const std::vector<Buffer> modules = compileShaders(sources_);
    for (size_t i = 0; i < modules.size(); ++i) {
      bundle_.kernels[i].spirv = modules[i];
      bundle_.kernels[i].source = std::move(sources_[i]);
      bundle_.needs.features.merge(featuresNeeded(modules[i]));
    }
    bundle_.plans.push_back(std::move(plan_));
    return std::move(bundle_);
  }

 private:
  /// Equal weights are stored once.
  int64_t weightIndex(const Buffer& bytes) {
    const auto [place, isNew] = weights_.emplace(bytes.view(), bundle_.weights.size());
    if (isNew) bundle_.weights.push_back(bytes);
    return place->second;
  }

  /// Kernels index with 32 bits.
  void requireIndexable(const Stage& stage) {
    const Expr margin = Expr::largestSize - Buffers::zeroPageElements - product(stage.shape);
    const std::string message = concat(quote(stage.label), " has the shape ", stage.shape,
                                       ", but a tensor must have under 2^31 elements");
    if (provablyLess(margin, 0)) throw InputError(message);
    if (!margin.isConstant() && checkedCounts_.insert(margin).second)
      plan_.requirements.push_back({margin, message});
  }

  int64_t tensorIndex(const Stage& stage) {
    const auto [place, isNew] = tensors_.emplace(&stage, plan_.tensorBytes.size());
    if (isNew) {
      requireIndexable(stage);
      plan_.tensorBytes.push_back(storageBytes(stage));
    }
    return place->second;
  }

  Port makePort(const LoweredPort& port) {
    return {port.tensor->name(), port.stage->type, port.stage->shape, tensorIndex(*port.stage)};
  }

  std::vector<BufferRange> makeRanges(const std::vector<Binding>& bindings) {
    std::vector<BufferRange> ranges;
    for (const auto& [stage, offset, bytes] : bindings) {
      if (stage->data) requireIndexable(*stage);
      ranges.push_back({stage->data.has_value(),
                        stage->data ? weightIndex(stage->data->bytes()) : tensorIndex(*stage), offset,
                        bytes});
    }
    return ranges;
  }

  void needAtLeast(const std::string& limit, int64_t value) {
    int64_t& least = bundle_.needs.limits[limit];
    least = std::max(least, value);
  }

  void checkLimits(const KernelCode& code, int64_t workgroupSize) {
    const bool addresses = target_.usesAddresses();
    const int64_t pushBytes = 4 * code.sizeCount + (addresses ? 8 * code.bufferCount : 0);
    if (pushBytes > target_.mostPushConstantBytes) {
      throw InputError("its kernel depends on ", code.sizeCount,
                       " dynamic sizes, which is too many; pin some with --input_shape");
    }
    if (!addresses && code.bufferCount > target_.bindings.mostBuffers) {
      throw InputError("its kernel needs ", code.bufferCount, " bindings of at most ",
                       target_.bindings.largestRange, " bytes, and the target ", target_.name, " has ",
                       target_.bindings.mostBuffers);
    }
    needAtLeast("maxPushConstantsSize", pushBytes);
    needAtLeast("maxComputeWorkGroupInvocations", workgroupSize);
    if (!addresses) needAtLeast("maxPerStageDescriptorStorageBuffers", code.bufferCount);
  }

  void addStep(Stage& kernel) {
    tensorIndex(kernel);
    Shader shader(target_);
    Buffers buffers(shader, kernel, zeros_);
    Emitter emitter(shader, buffers);
    const char* schedule = emitKernel(emitter, kernel, model_.program);

    const auto [place, isNew] = kernels_.emplace(buffers.finish(), sources_.size());
    const Dispatch& step =
        plan_.steps.emplace_back(kernel.label, place->second, makeRanges(buffers.reads()),
                                 makeRanges(buffers.writes()), shader.sizes(), shader.grid());
    if (!isNew) return;
    sources_.push_back(place->first);
    bundle_.kernels.push_back({schedule,
                               target_.usesAddresses() ? BufferAccess::Addresses : BufferAccess::Descriptors,
                               std::ssize(step.reads) + std::ssize(step.writes), std::ssize(step.sizes)});
    checkLimits(bundle_.kernels.back(), shader.workgroupSize());
  }

  const Target& target_;
  LoweredModel model_;
  const Stage& zeros_;
  Bundle bundle_;
  Plan plan_;
  Strings sources_;
  std::unordered_map<std::string, int64_t> kernels_;
  std::unordered_map<std::string_view, int64_t> weights_;
  std::unordered_map<const Stage*, int64_t> tensors_;
  std::set<Expr> checkedCounts_;
};

}  // namespace

Bundle compileBundle(const Ir& ir, const Target& target) { return BundleBuilder(ir, target).build(); }

}  // namespace kiln::vulkan
