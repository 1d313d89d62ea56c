#include "lib/codegen/trials.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/codegen/bundle_builder.h"
#include "lib/lower/work.h"
#include "lib/schedule/candidates.h"
#include "lib/schedule/fingerprint.h"

namespace kiln {
namespace {

using codegen::BundleBuilder;
using codegen::Schedule;

void fixSizes(Plan& plan, const SizeValues& sizes) {
  const auto fix = [&](Expr& size) { size = evaluate(size, sizes); };
  std::ranges::for_each(plan.tensorBytes, fix);
  for (Step& step : plan.steps) {
    std::ranges::for_each(step.sizes, fix);
    std::ranges::for_each(step.table, fix);
    std::ranges::for_each(step.grid, fix);
    fix(step.operations);
    for (auto* ranges : {&step.reads, &step.writes}) {
      for (BufferRange& range : *ranges) {
        fix(range.offset);
        fix(range.bytes);
      }
    }
  }
}

/// Every size that the kernel's shader may be given is in one of these.
std::vector<Expr> expressionsIn(const Stage& kernel) {
  std::vector<Expr> all = kernel.shape;
  for (const Value& node : nodesOf(kernel.body)) {
    all = joined(std::move(all), node->indices);
    if (node->stage) all = joined(std::move(all), node->stage->shape);
  }
  return all;
}

}  // namespace

Trials::Trials(const Ir& ir, const Target& target, const std::vector<StatePair>& states, SizeValues sizes)
    : target_(target), model_(lower(ir, target, states)), sizes_(std::move(sizes)) {
  chooseStateSizes();
  const size_t end = firstSegmentThatCannotRun();
  std::map<std::string, Trial> byKey;
  for (const LoweredKernel& lowered : model_.kernels) {
    const Stage* kernel = lowered.stage;
    const auto known = [&](const Expr& size) { return isKnown(size); };
    if (kernel->segment >= end || !std::ranges::all_of(expressionsIn(*kernel), known) ||
        evaluate(product(kernel->shape), sizes_) == 0) {
      continue;
    }
    const std::string key = codegen::tuningKey(*kernel);
    Trial& trial = byKey.try_emplace(key, Trial{key, kernel, {}}).first->second;
    if (trial.candidates.empty()) trial.candidates = codegen::promisingSchedules(lowered, target);
    trial.cost += static_cast<double>(evaluate(countOperations(lowered), sizes_)) +
                  static_cast<double>(evaluate(countTraffic(*kernel), sizes_)) * target.movementCost / 2;
  }
  for (auto& [key, trial] : byKey) {
    if (trial.candidates.size() > 1) trials_.push_back(std::move(trial));
  }
  std::ranges::stable_sort(trials_, std::greater(), &Trial::cost);
}

bool Trials::isKnown(const Expr& size) const {
  bool result = true;
  forEachVariable(size, [&](const Atom& atom) {
    result = result && (atom.hasIndex ? isKnown(atom.operands[0]) : sizes_.contains(atom.name));
  });
  return result;
}

// Kernels trust the requirements, and may read outside their buffers without them.
size_t Trials::firstSegmentThatCannotRun() const {
  for (const auto& [segment, requirement] : model_.requirements) {
    if (isKnown(requirement.nonNegative) && evaluate(requirement.nonNegative, sizes_) < 0) return segment;
  }
  return SIZE_MAX;
}

// A state is empty only on the first run, so some length is more typical, if the inputs allow it.
void Trials::chooseStateSizes() {
  const SizeValues given = sizes_;
  for (const int64_t length : {128, 0}) {
    sizes_ = given;
    for (const LoweredState& state : model_.states)
      forEachVariable(product(state.stage->shape),
                      [&](const Atom& size) { sizes_.emplace(size.name, length); });
    if (firstSegmentThatCannotRun() == SIZE_MAX) return;
  }
}

Bundle Trials::compile(const Trial& trial) {
  Program& program = model_.program;
  const size_t stageCount = program.stages().size();
  BundleBuilder builder(target_, model_);
  Plan& plan = builder.plan();
  const auto addPort = [&](std::vector<Port>& ports, const char* kind, const Stage& stage) {
    ports.push_back({concat(kind, ports.size()),
                     stage.type,
                     {evaluate(product(stage.shape), sizes_)},
                     builder.tensorIndex(stage)});
  };
  for (const Stage* source : sourcesOf(trial.kernel->body)) {
    if (!source->data) addPort(plan.inputs, "source", *source);
  }
  std::deque<Stage> copies;
  for (const Schedule& candidate : trial.candidates) {
    LoweredKernel kernel(copies.emplace_back(*trial.kernel));
    copies.back().storage = nullptr;
    copies.back().start = 0;
    builder.addDispatch(kernel, candidate);
    addPort(plan.outputs, "result", copies.back());
  }
  fixSizes(plan, sizes_);
  Bundle bundle = builder.finish();
  program.stages().resize(stageCount);  // frees the packed weights along with the bundle
  return bundle;
}

}  // namespace kiln
