#include <algorithm>

#include "kiln/ir/decomposition.h"
#include "lib/lower/analysis.h"
#include "lib/lower/lowering.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

bool multipliesHalves(const Op& op) {
  return op.type() == "MatMul" && op.output()->type() == ElementType::Float32 &&
         std::ranges::all_of(op.inputs(), isWidenedHalf);
}

/// A size that gives a layer its number of rows is that of one step, and usually stays the same.
std::vector<Expr> findGrowingSizes(const LoweredModel& model) {
  std::set<Expr> sizes;
  for (const LoweredState& state : model.states) {
    if (state.nextShape != state.stage->shape) sizes.insert(state.stage->shape[0]);
  }
  if (model.states.empty()) return {};
  const auto countsRows = [&](const Expr& size) {
    return std::ranges::any_of(model.kernels, [&](const LoweredKernel& kernel) {
      const auto* layer = kernel.as<Contraction>();
      return layer && product(kernel.stage->shape).mentions(size) && isCompileTimeConstant(layer->right);
    });
  };
  for (const LoweredPort& input : model.inputs) {
    for (const Expr& size : input.stage->shape) {
      if (!size.isConstant() && !countsRows(size)) sizes.insert(size);
    }
  }
  return {sizes.begin(), sizes.end()};
}

}  // namespace

bool isWidenedHalf(const Tensor* tensor) {
  const Op* cast = tensor->producer();
  return cast && cast->type() == "Cast" && cast->input(0)->type() == ElementType::Float16;
}

const Stage& Lowering::stageOf(const Tensor* tensor) {
  const Stage*& stage = stages_[tensor];
  if (!stage) {
    program_.setLabel(tensor->name());
    stage = &program_.constant(tensor->facts().value ? *tensor->facts().value : tensor->data());
  }
  return *stage;
}

const Stage& Lowering::pinned(const Tensor* tensor) {
  const Stage& source = stageOf(tensor);
  program_.setLabel(source.label);
  return program_.pin(source);
}

void Lowering::require(const Op& op, const Requirement& requirement, size_t segment) {
  if (required_.contains({0, requirement.nonNegative}) ||
      !required_.emplace(segment, requirement.nonNegative).second)
    return;
  model_.requirements.emplace(
      segment, Requirement{requirement.nonNegative, concat(describe(op), ": ", requirement.message)});
}

void Lowering::addPlainOp(const Op& op) {
  Stages inputs;
  for (const Tensor* input : op.inputs()) inputs.push_back(input ? &stageOf(input) : nullptr);
  const size_t firstNew = program_.stages().size();
  program_.setLabel(concat(op.type(), ' ', op.name().empty() ? op.output()->name() : op.name()));
  const OpBuilder built = buildOp(op, op.outputs().size(), program_, inputs);
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    if (!op.output(i)->facts().value) stages_[op.output(i)] = built.outputs()[i];
  }
  for (size_t i = firstNew, end = program_.stages().size(); i < end; ++i) {
    Stage& stage = program_.stages()[i];
    foldTable(stage);
    if (!stage.body) continue;
    stage.isHalfProduct =
        (stage.type == ElementType::Float16 || (marksWidenedHalves_ && multipliesHalves(op))) &&
        findContraction(stage);
    inheritLayout(stage);
    splitReduction(stage, program_);
  }
  for (size_t i = 0; i < built.requirementSegments().size(); ++i)
    require(op, built.traits().requirements[i], built.requirementSegments()[i]);
  updateStatesInPlace(op, firstNew);
}

void Lowering::addOp(const Op& op) {
  if (op.type() == "If") {
    addBranch(op);
  } else if (op.type() == "Loop") {
    addLoop(op);
  } else {
    addPlainOp(op);
  }
}

void Lowering::addModel(const Graph& graph, const std::vector<StatePair>& states) {
  for (const StatePair& pair : states) addState(graph, pair);
  for (const Tensor* input : graph.inputs()) {
    if (stages_.contains(input)) continue;
    program_.setLabel(input->name());
    stages_[input] = &program_.input(input->type(), input->shape());
    model_.inputs.push_back({input, stages_[input]});
  }
  for (const Op* op : graph.ops()) addOp(*op);
  for (const Tensor* output : graph.outputs()) {
    if (std::ranges::count(states_, output, &State::output) == 0)
      model_.outputs.push_back({output, &pinned(output)});
  }
  finishStates(states_);
}

LoweredModel lower(const Ir& ir, const Target& target, const std::vector<StatePair>& states) {
  LoweredModel model;
  model.ir = ir.clone();
  decompose(*model.ir,
            [](const Op&, const Decomposition& decomposition) { return decomposition.hasNoKernel; });
  model.program.setForManyThreads(!target.isSimd());
  Lowering(model, target).addModel(model.ir->getMainGraph(), states);
  Stages roots;
  for (const Control& control : model.program.controls()) {
    if (control.source) roots.push_back(control.source);
  }
  for (const LoweredPort& output : model.outputs) roots.push_back(output.stage);
  model.stored = fuse(model.program, roots, target.bindings);
  std::ranges::stable_sort(model.stored, {}, &Stage::segment);
  fuseStatistics(model, target.bindings);
  fuseAttention(model, target.bindings);
  fuseOperandCasts(model, target);
  fuseZeroPoints(model, target);
  if (target.usesWinograd) applyWinograd(model, target);
  alignOperandLayouts(model);
  fuseGroupStatistics(model, target);
  splitContractions(model, target);
  splitDynamicReductions(model, target);
  widenHalves(model, target);
  scatterInPlace(model, roots);
  for (Stage* stage : model.stored) model.kernels.emplace_back(*stage);
  model.fewRowsForms = findFewRowsForms(model, target);
  model.serialLoops = findSerialLoops(model, target);
  model.serialChains = findSerialChains(model);
  model.growingSizes = findGrowingSizes(model);
  return model;
}

}  // namespace kiln
