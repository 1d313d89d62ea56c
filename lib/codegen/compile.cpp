#include "lib/codegen/compile.h"

#include "kiln/kernel/traversal.h"
#include "lib/codegen/bundle_builder.h"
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
      : target_(target), model_(model), builder_(target, model.program), plan_(builder_.plan()) {}

  Bundle build(const std::string& name) {
    plan_.name = name;
    for (const LoweredPort& input : model_.inputs) {
      requireIndexable(*input.stage);
      Port& port = plan_.inputs.emplace_back(makePort(input));
      if (const auto& fallback = input.tensor->defaultValue()) {
        port.defaultWeight = builder_.weightIndex(fallback->bytes());
        port.defaultShape = fallback->shape();
      }
    }
    for (const auto& [name, stage, nextShape] : model_.states)
      plan_.states.push_back({name, stage->type, stage->shape, nextShape, builder_.tensorIndex(*stage)});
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

  void addControl(const Control& control) {
    Strings names;
    for (const Expr& size : control.sizes) names.push_back(size.asAtom()->name);
    if (control.kind == Control::Kind::Copy) {
      builder_.addCopy(*control.source, *control.destination, control.values[0]);
    } else if (control.kind == Control::Kind::Jump) {
      plan_.steps.push_back({.kind = Step::Kind::Jump,
                             .sizes = control.values,
                             .target = static_cast<int64_t>(control.target)});
    } else if (control.kind == Control::Kind::Read) {
      const BufferRange range{false, builder_.tensorIndex(*control.source), 0, storageBytes(*control.source)};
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
      for (; kernel != model_.kernels.end() && kernel->stage->segment == segment_; ++kernel) {
        if (product(kernel->stage->shape) != 0)
          withContext(quote(kernel->stage->label), [&] { addDispatch(*kernel); });
      }
      if (segment_ == controls.size()) break;
      addControl(controls[segment_]);
      if (controls[segment_].kind == Control::Kind::Jump) checkedCounts_.clear();  // a jump may skip a check
    }
    for (Step& step : plan_.steps) {
      if (step.kind == Step::Kind::Jump) step.target = firstSteps[step.target];
    }
  }

  void addDispatch(const LoweredKernel& lowered) {
    const Stage& kernel = *lowered.stage;
    requireIndexable(kernel);
    if (lowered.as<Scatter>()) {
      builder_.addCopy(*kernel.body->operands[0]->stage, kernel, 0);
      if (product(extentsOf(kernel.body->indices)) == 0) return;
    }
    for (const Stage* source : sourcesOf(kernel.body)) {
      if (!source->body) requireIndexable(*source);
    }
    const auto split = splitKeys(lowered, target_, model_.program);
    if (!split) return addWhen(1, lowered);
    addWhen(split->isUsed, LoweredKernel(*split->pieces));
    addWhen(split->isUsed, LoweredKernel(*split->joining));
    addWhen(1 - split->isUsed, lowered);
  }

  /// The runtime skips a dispatch whose grid is empty.
  void addWhen(const Expr& oneOrZero, LoweredKernel kernel) {
    if (oneOrZero == 0) return;
    builder_.addDispatch(kernel, chooseSchedule(kernel, target_));
    Step& step = plan_.steps.back();
    for (Expr* size : {&step.grid[2], &step.operations, &step.traffic}) *size = *size * oneOrZero;
  }

  const Target& target_;
  LoweredModel& model_;
  BundleBuilder builder_;
  Plan& plan_;
  std::set<Expr> checkedCounts_;
  size_t segment_ = 0;
};

}  // namespace

Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states) {
  LoweredModel model = lower(ir, target, states);
  return ModelCompiler(model, target).build(ir.getMainGraph().name());
}

}  // namespace kiln
