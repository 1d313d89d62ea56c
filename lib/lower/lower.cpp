#include "kiln/lower/lower.h"

#include <set>

#include "kiln/ir/op_definition.h"
#include "kiln/lower/passes.h"

namespace kiln {
namespace {

class Lowering {
 public:
  explicit Lowering(LoweredModel& model) : model_(model), program_(model.program) {}

  void addInput(const Tensor* tensor) {
    program_.setLabel(tensor->name());
    stages_[tensor] = &program_.input(tensor->type(), tensor->shape());
    model_.inputs.push_back({tensor, stages_[tensor]});
  }

  void addOp(const Op& op) {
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
      inheritLayout(stage);
      splitReduction(stage, program_);
    }
    for (const Requirement& requirement : built.requirements()) {
      if (!required_.insert(requirement.nonNegative).second) continue;
      model_.requirements.push_back(
          {requirement.nonNegative, concat(describe(op), ": ", requirement.message)});
    }
  }

  /// An output is a stage of its own, in the caller's layout. Fusion removes the copy where it can.
  void addOutput(const Tensor* tensor) {
    const Stage& source = stageOf(tensor);
    program_.setLabel(source.label);
    model_.outputs.push_back({tensor, &program_.compute(source.type, source.shape, std::cref(source))});
  }

 private:
  const Stage& stageOf(const Tensor* tensor) {
    const Stage*& stage = stages_[tensor];
    if (!stage) {
      program_.setLabel(tensor->name());
      stage = &program_.constant(tensor->facts().value ? *tensor->facts().value : tensor->data());
    }
    return *stage;
  }

  LoweredModel& model_;
  Program& program_;
  std::unordered_map<const Tensor*, const Stage*> stages_;
  std::set<Expr> required_;
};

}  // namespace

LoweredModel lower(const Ir& ir, const BindingLimits& limits) {
  const Graph& graph = ir.getMainGraph();
  LoweredModel model;
  Lowering lowering(model);
  for (const Tensor* input : graph.inputs()) lowering.addInput(input);
  for (const Op* op : graph.ops()) lowering.addOp(*op);
  for (const Tensor* output : graph.outputs()) lowering.addOutput(output);

  Stages outputs;
  for (const LoweredPort& output : model.outputs) outputs.push_back(output.stage);
  model.kernels = fuse(model.program, outputs, limits);
  alignOperandLayouts(model);
  return model;
}

}  // namespace kiln
