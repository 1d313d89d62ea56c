#include "lib/codegen/compile.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/codegen/bundle_builder.h"
#include "lib/codegen/serial_steps.h"
#include "lib/lower/analysis.h"
#include "lib/lower/split_keys.h"
#include "lib/schedule/candidates.h"
#include "lib/support/error_context.h"

namespace kiln {
namespace {

using codegen::BundleBuilder;
using codegen::chooseSchedule;

class ModelCompiler {
 public:
  ModelCompiler(LoweredModel& model, const Target& target)
      : target_(target), model_(model), builder_(target, model), plan_(builder_.plan()) {}

  Bundle build(const std::string& name) {
    plan_.name = name;
    for (const LoweredPort& input : model_.inputs) {
      requireIndexable(*input.stage);
      Port& port = plan_.inputs.emplace_back(makePort(input));
      if (const auto& fallback = input.tensor->defaultValue()) {
        port.defaultWeight = builder_.weightIndex(fallback->bytes(), {{fallback->bytes()}});
        port.defaultShape = fallback->shape();
      }
    }
    for (const auto& [name, stage, nextShape, axis, isKept] : model_.states) {
      plan_.states.push_back({name, stage->type, stage->shape, nextShape, builder_.tensorIndex(*stage),
                              static_cast<int64_t>(axis), isKept});
    }
    addSteps();
    for (const LoweredPort& output : model_.outputs) plan_.outputs.push_back(makePort(output));
    return builder_.finish();
  }

 private:
  /// Kernels index with 32 bits.
  void requireIndexable(const Stage& stage) {
    const Expr margin = Expr::largestSize - shader::zeroPageElements - product(stage.shape);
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

  Port makePort(const LoweredPort& port) {
    Port result{port.tensor->name(), port.stage->type, port.stage->shape, builder_.tensorIndex(*port.stage)};
    if (const Tensor* shape = trueShapeOf(*port.tensor)) result.rank = shape->shape()[0];
    return result;
  }

  void addJump(const Expr& condition, size_t segment) {
    jumps_.emplace_back(plan_.steps.size(), segment);
    plan_.steps.push_back({.kind = Step::Kind::Jump, .sizes = {condition}});
    checkedCounts_.clear();  // a jump may skip a check
  }

  void requireOfSegments(size_t first, size_t last) {
    for (auto entry = model_.requirements.lower_bound(first); entry != model_.requirements.upper_bound(last);
         ++entry)
      require(entry->second);
  }

  /// Adds the serial form of the loop that starts here, if it has one. Returns the loop if every run takes
  /// that form.
  const CountedLoop* addSerialLoop() {
    const auto serial =
        std::ranges::find(model_.serialLoops, segment_, [](const auto& each) { return each.loop.exit; });
    const auto shader =
        serial == model_.serialLoops.end() ? std::nullopt : builder_.writer().write(serial->trip, &*serial);
    if (!shader) return nullptr;
    const CountedLoop& loop = serial->loop;
    const bool isAlwaysUsed = serial->isUsed == 1;
    if (!isAlwaysUsed) addJump(1 - serial->isUsed, loop.exit);
    addSerialSteps(builder_, *serial, *shader, model_.program.controls()[loop.exit].values[0],
                   [&] { requireOfSegments(loop.exit + 1, loop.back); });
    if (!isAlwaysUsed) addJump(1, loop.back + 1);
    return isAlwaysUsed ? &loop : nullptr;
  }

  void addControl(const Control& control) {
    Strings names;
    for (const Expr& size : control.sizes) names.push_back(size.asAtom()->name);
    if (control.kind == Control::Kind::Copy) {
      builder_.addCopy(*control.source, *control.destination, control.values[0]);
    } else if (control.kind == Control::Kind::Jump) {
      addJump(control.values[0], control.target);
    } else if (control.kind == Control::Kind::Read) {
      const BufferRange range{false, builder_.tensorIndex(*control.source), 0, storageBytes(*control.source)};
      plan_.steps.push_back(
          {.kind = Step::Kind::Read, .label = control.source->label, .reads = {range}, .names = names});
    } else if (!names.empty()) {
      plan_.steps.push_back({.kind = Step::Kind::Set, .sizes = control.values, .names = names});
    }
  }

  /// Returns how many kernels the chain that starts with this one has, or 0 if there is none.
  int64_t addSerialChain(const Stage& first) {
    const auto chain = model_.serialChains.find(&first);
    const auto shader =
        chain == model_.serialChains.end() ? std::nullopt : builder_.writer().write(chain->second.links);
    if (!shader) return 0;
    addSerialSteps(builder_, chain->second, *shader);
    return std::ssize(chain->second.links.kernels);
  }

  void addKernels() {
    const auto segmentOf = [](const LoweredKernel& kernel) { return kernel.stage->segment; };
    const auto kernels = std::ranges::equal_range(model_.kernels, segment_, {}, segmentOf);
    for (auto kernel = kernels.begin(); kernel != kernels.end();) {
      const Stage& stage = *kernel->stage;
      const int64_t chained = addSerialChain(stage);
      if (chained == 0 && product(stage.shape) != 0)
        withContext(quote(stage.label), [&] { addDispatch(*kernel); });
      kernel += std::max<int64_t>(chained, 1);
    }
  }

  void addSteps() {
    const auto& controls = model_.program.controls();
    Integers firstSteps(controls.size() + 1);
    for (segment_ = 0; segment_ <= controls.size(); ++segment_) {
      if (const CountedLoop* whole = addSerialLoop()) segment_ = whole->back + 1;
      firstSteps[segment_] = std::ssize(plan_.steps);
      requireOfSegments(segment_, segment_);
      addKernels();
      if (segment_ < controls.size()) addControl(controls[segment_]);
    }
    for (const auto& [step, segment] : jumps_) plan_.steps[step].target = firstSteps[segment];
  }

  void addDispatch(const LoweredKernel& lowered) {
    const Stage& kernel = *lowered.stage;
    requireIndexable(kernel);
    if (lowered.as<Scatter>()) {
      if (const Stage* base = kernel.body->operands[0]->stage) builder_.addCopy(*base, kernel, 0);
      if (termCount(kernel.body) == 0) return;
    }
    for (const Stage* source : sourcesOf(kernel.body)) {
      if (!source->body) requireIndexable(*source);
    }
    const auto form = model_.fewRowsForms.find(&kernel);
    if (form == model_.fewRowsForms.end()) return addSplitWhen(1, lowered, chooseSchedule(lowered, target_));
    const auto& [isUsed, parts] = form->second;
    LoweredKernel separate = lowered;
    const codegen::Schedule schedule = chooseSchedule(lowered, target_);
    if (isUsed == 1) prepareWeights(separate, schedule, target_, model_);
    addWhen(1 - isUsed, separate, schedule);
    if (parts.empty()) return;
    const LoweredKernel fused(fuseParts(kernel, parts, model_.program));
    const codegen::Schedule usual = chooseSchedule(fused, target_);
    const auto few = codegen::scheduleForFewRows(fused, target_, usual);
    addSplitWhen(isUsed, fused, few ? few->schedule : usual);
  }

  void addSplitWhen(const Expr& oneOrZero, const LoweredKernel& kernel, const codegen::Schedule& schedule) {
    const auto split = splitKeys(kernel, target_, model_.program);
    if (!split) return addWhen(oneOrZero, kernel, schedule);
    for (const LoweredKernel& part : {LoweredKernel(*split->pieces), LoweredKernel(*split->joining)})
      addWhen(oneOrZero * split->isUsed, part, chooseSchedule(part, target_));
    addWhen(oneOrZero * (1 - split->isUsed), kernel, schedule);
  }

  /// The runtime skips a dispatch whose grid is empty.
  void addWhen(const Expr& oneOrZero, LoweredKernel kernel, const codegen::Schedule& schedule) {
    if (oneOrZero == 0) return;
    builder_.addDispatch(kernel, schedule);
    Step& step = plan_.steps.back();
    for (Expr* size : {&step.grid[2], &step.operations, &step.traffic}) *size = *size * oneOrZero;
  }

  const Target& target_;
  LoweredModel& model_;
  BundleBuilder builder_;
  Plan& plan_;
  std::set<Expr> checkedCounts_;
  size_t segment_ = 0;
  std::vector<std::pair<size_t, size_t>> jumps_;  ///< each step, and the segment that it goes to
};

}  // namespace

Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states) {
  LoweredModel model = lower(ir, target, states);
  return ModelCompiler(model, target).build(ir.getMainGraph().name());
}

}  // namespace kiln
