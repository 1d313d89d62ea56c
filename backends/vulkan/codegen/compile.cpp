#include "kiln/codegen/compile.h"

#include <algorithm>

#include "kiln/codegen/reflection.h"
#include "kiln/codegen/schedules.h"
#include "kiln/codegen/spirv.h"
#include "kiln/codegen/word_weights.h"
#include "kiln/ir/decomposition.h"
#include "kiln/kernel/traversal.h"
#include "kiln/lower/analysis.h"
#include "kiln/support/version.h"

namespace kiln::vulkan {
namespace {

/// Returns the name of the schedule.
const char* emitKernel(Shader& shader, Buffers& buffers, Stage& kernel, Program& program) {
  if (kernel.body->opcode == Opcode::Glsl) {
    emitCustomKernel(shader, buffers, kernel);
    return "custom";
  }
  const Target& target = shader.target();
  Emitter emitter(shader, buffers,
                  target.hasHalfPartials && kernel.isHalfProduct && target.allows("shaderFloat16"));
  if (kernel.body->opcode == Opcode::Scatter) {
    packSubByteWeights(kernel, program);
    emitScatter(emitter, buffers, kernel);
    return "scatter";
  }
  if (suitsSharedTiles(kernel, target)) {
    emitSharedTiles(emitter, kernel, program);
    return "shared_tiles";
  }
  if (suitsRowReduction(kernel, target)) {
    packSubByteWeights(kernel, program);
    emitRowReduction(emitter, kernel);
    return "row_reduction";
  }
  emitRegisterTiles(emitter, kernel, program);
  if (!findContraction(kernel)) return "map";
  return target.usesAddresses() ? "lane_select" : "register_tiles";
}

bool usesFloat64(const Stage& kernel) {
  return std::ranges::any_of(nodesOf(kernel.body),
                             [](const Value& node) { return node.type() == ElementType::Float64; });
}

class BundleBuilder {
 public:
  BundleBuilder(const Ir& ir, const Target& target, const std::vector<StatePair>& states)
      : target_(target),
        model_(lower(ir, target.bindings, states)),
        zeros_(model_.program.constant({ElementType::Uint8,
                                        {Buffers::zeroPageBytes},
                                        Buffer(std::string(Buffers::zeroPageBytes, '\0'))})) {
    bundle_.producer = concat("kiln ", version);
    bundle_.target = target.name;
    bundle_.needs = baseNeeds(target);
    plan_.name = ir.getMainGraph().name();
  }

  Bundle build() {
    for (const LoweredPort& input : model_.inputs) {
      requireIndexable(*input.stage);
      Port& port = plan_.inputs.emplace_back(makePort(input));
      if (const auto& fallback = input.tensor->defaultValue()) {
        port.defaultWeight = weightIndex(fallback->bytes());
        port.defaultShape = fallback->shape();
      }
    }
    for (const auto& [name, stage, nextShape] : model_.states)
      plan_.states.push_back({name, stage->type, stage->shape, nextShape, tensorIndex(*stage)});
    addSteps();
    for (const LoweredPort& output : model_.outputs) plan_.outputs.push_back(makePort(output));

    const std::vector<Buffer> modules = compileShaders(sources_);
    for (size_t i = 0; i < modules.size(); ++i) {
      bundle_.kernels[i].spirv = modules[i];
      bundle_.kernels[i].source = std::move(sources_[i].text);
      try {
        const DeviceNeeds needs = reflect(modules[i]).needs;
        target_.checkNeeds(needs);
        bundle_.needs.include(needs);
      } catch (const Error& error) {
        throw error.within(quote(sources_[i].label));
      }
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
    if (!margin.isConstant() && checkedCounts_.insert(margin).second) require({margin, message});
  }

  /// What the first segment needs is checked before any memory is set aside.
  void require(const Requirement& requirement) {
    if (segment_ == 0) {
      plan_.requirements.push_back(requirement);
    } else {
      plan_.steps.push_back(
          {.kind = Step::Kind::Check, .label = requirement.message, .sizes = {requirement.nonNegative}});
    }
  }

  int64_t tensorIndex(const Stage& stage) {
    if (stage.storage) return tensorIndex(*stage.storage);
    const auto [place, isNew] = tensors_.emplace(&stage, plan_.tensorBytes.size());
    if (isNew) plan_.tensorBytes.push_back(storageBytes(stage));
    return place->second;
  }

  Port makePort(const LoweredPort& port) {
    return {port.tensor->name(), port.stage->type, port.stage->shape, tensorIndex(*port.stage)};
  }

  std::vector<BufferRange> makeRanges(const std::vector<Binding>& bindings) {
    std::vector<BufferRange> ranges;
    for (const auto& [stage, offset, bytes] : bindings) {
      if (!stage->body) requireIndexable(*stage);
      ranges.push_back({stage->data.has_value(),
                        stage->data ? weightIndex(stage->data->bytes()) : tensorIndex(*stage), offset,
                        bytes});
    }
    return ranges;
  }

  void checkLimits(const KernelCode& code) {
    const bool addresses = target_.usesAddresses();
    const int64_t pushBytes = 4 * code.sizeCount + (addresses ? 8 * code.bufferCount : 0);
    if (pushBytes > target_.mostPushConstantBytes) {
      throw InputError("its kernel depends on ", code.sizeCount,
                       " dynamic sizes, which is too many; pin some with --input_shape");
    }
    if (!addresses && code.bufferCount > target_.bindings.mostBuffers) {
      throw InputError("its kernel needs ", code.bufferCount, " bindings of at most ",
                       target_.bindings.largestRange, " bytes, and the target ", target_.name, " has ",
                       target_.bindings.mostBuffers, "; use smaller tensors, or a target that has more");
    }
    // The pipeline's layout has room for these even if the code never reads them.
    bundle_.needs.include({{}, {{"maxPushConstantsSize", pushBytes}}});
  }

  void addCopy(const Stage& source, const Stage& destination, const Expr& offset) {
    const Expr bytes = storageBytes(source);
    if (bytes == 0) return;
    plan_.steps.push_back({Step::Kind::Copy,
                           destination.label,
                           {{false, tensorIndex(source), 0, bytes}},
                           {{false, tensorIndex(destination), offset * byteSize(source.type), bytes}}});
  }

  void addControl(const Control& control) {
    Strings names;
    for (const Expr& size : control.sizes) names.push_back(size.asAtom()->name);
    if (control.kind == Control::Kind::Copy) {
      addCopy(*control.source, *control.destination, control.values[0]);
    } else if (control.kind == Control::Kind::Jump) {
      plan_.steps.push_back({.kind = Step::Kind::Jump,
                             .sizes = control.values,
                             .target = static_cast<int64_t>(control.target)});
    } else if (control.kind == Control::Kind::Read) {
      const BufferRange range{false, tensorIndex(*control.source), 0, storageBytes(*control.source)};
      plan_.steps.push_back(
          {.kind = Step::Kind::Read, .label = control.source->label, .reads = {range}, .names = names});
    } else if (!names.empty()) {
      plan_.steps.push_back({.kind = Step::Kind::Set, .sizes = control.values, .names = names});
    }
  }

  void addSteps() {
    const auto& controls = model_.program.controls();
    Integers firstSteps;
    auto kernel = model_.kernels.begin();
    for (segment_ = 0; segment_ <= controls.size(); ++segment_) {
      firstSteps.push_back(std::ssize(plan_.steps));
      const auto [first, last] = model_.requirements.equal_range(segment_);
      for (auto entry = first; entry != last; ++entry) require(entry->second);
      for (; kernel != model_.kernels.end() && (*kernel)->segment == segment_; ++kernel) {
        try {
          if (product((*kernel)->shape) != 0) addDispatch(**kernel);
        } catch (const Error& error) {
          throw error.within(quote((*kernel)->label));
        }
      }
      if (segment_ == controls.size()) break;
      addControl(controls[segment_]);
      if (controls[segment_].kind == Control::Kind::Jump) checkedCounts_.clear();  // a jump may skip a check
    }
    for (Step& step : plan_.steps) {
      if (step.kind == Step::Kind::Jump) step.target = firstSteps[step.target];
    }
  }

  void addDispatch(Stage& kernel) {
    requireIndexable(kernel);
    if (kernel.body->opcode == Opcode::Scatter) {
      addCopy(*kernel.body->operands[0]->stage, kernel, 0);
      if (product(extentsOf(kernel.body->indices)) == 0) return;
    }
    if (usesFloat64(kernel)) target_.checkNeeds({{"shaderFloat64"}, {}});
    // A plugin's GLSL is written for real 64-bit integers.
    Shader shader(target_, !target_.allows("shaderInt64") && kernel.body->opcode != Opcode::Glsl);
    Buffers buffers(shader, kernel, zeros_, model_.program);
    const char* schedule = emitKernel(shader, buffers, kernel, model_.program);
    for (const auto& [source, home] : buffers.pooled()) {
      if (!source->data) addCopy(*source, *home.pool, home.start);
    }

    const auto [place, isNew] = kernels_.emplace(buffers.finish(), sources_.size());
    const Step step{Step::Kind::Dispatch,
                    kernel.label,
                    makeRanges(buffers.reads()),
                    makeRanges(buffers.writes()),
                    shader.sizes(),
                    place->second,
                    shader.grid()};
    plan_.steps.push_back(step);
    if (!isNew) return;
    sources_.push_back({kernel.label, place->first});
    bundle_.kernels.push_back({schedule,
                               target_.usesAddresses() ? BufferAccess::Addresses : BufferAccess::Descriptors,
                               std::ssize(step.reads) + std::ssize(step.writes), std::ssize(step.sizes)});
    checkLimits(bundle_.kernels.back());
  }

  const Target& target_;
  LoweredModel model_;
  const Stage& zeros_;
  Bundle bundle_;
  Plan plan_;
  std::vector<ShaderSource> sources_;
  std::unordered_map<std::string, int64_t> kernels_;
  std::unordered_map<std::string_view, int64_t> weights_;
  std::unordered_map<const Stage*, int64_t> tensors_;
  std::set<Expr> checkedCounts_;
  size_t segment_ = 0;
};

}  // namespace

Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states) {
  const std::unique_ptr<Ir> runnable = ir.clone();
  decompose(*runnable,
            [](const Op&, const Decomposition& decomposition) { return decomposition.hasNoKernel; });
  return BundleBuilder(*runnable, target, states).build();
}

}  // namespace kiln::vulkan
