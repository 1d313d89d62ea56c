#include "kiln/ir/inference.h"

#include <algorithm>

#include "kiln/ir/op_definition.h"
#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/symbolic.h"

namespace kiln {
namespace {

/// Enough for shapes, axes and scales. Larger results wait for constant folding.
constexpr double mostInferenceWork = 1024;

Stages stageInputs(const Op& op, Program& program) {
  Stages stages;
  for (const Tensor* input : op.inputs()) {
    if (!input) {
      stages.push_back(nullptr);
    } else if (const auto& value = input->facts().value) {
      stages.push_back(&program.constant(*value));
    } else {
      Stage& stage = program.input(input->type(), input->shape());
      stage.elements = input->facts().symbolic();
      stages.push_back(&stage);
    }
  }
  return stages;
}

bool canEvaluate(const Op& op, const Program& program, double mostWork) {
  if (std::ranges::any_of(op.inputs(), [](const Tensor* input) { return input && !input->facts().value; })) {
    return false;
  }
  const auto work = countWork(program);
  return work && *work <= mostWork;
}

Facts factsOf(const Stage& stage, bool evaluable) {
  Facts facts{stage.type, stage.shape};
  if (isStatic(stage.shape) && countElements(evaluate(stage.shape)) == 0) {
    facts.value = Array(stage.type, evaluate(stage.shape), Buffer());
  } else if (evaluable) {
    facts.value = evaluateStage(stage);
  } else if (isReal(stage.type)) {
    facts.floatBits = evaluateSymbolically(stage);
  } else if (auto elements = evaluateSymbolically(stage); elements && isStatic(*elements)) {
    facts.value = Array::ofIntegers(stage.type, evaluate(stage.shape), evaluate(*elements));
  } else {
    facts.elements = std::move(elements);
  }
  return facts;
}

}  // namespace

Inference infer(const Op& op, size_t outputCount) {
  Program program;
  const Stages inputs = stageInputs(op, program);
  const OpBuilder built = buildOp(op, outputCount, program, inputs);
  const bool evaluable = canEvaluate(op, program, mostInferenceWork);
  Inference inference{{}, built.traits()};
  inference.traits.forwardsInput = !inputs.empty() && built.outputs()[0] == inputs[0];
  for (const Stage* output : built.outputs()) inference.outputs.push_back(factsOf(*output, evaluable));
  return inference;
}

std::optional<std::vector<Array>> evaluateOp(const Op& op, double mostWork) {
  Program program;
  const OpBuilder built = buildOp(op, op.outputs().size(), program, stageInputs(op, program));
  if (!canEvaluate(op, program, mostWork)) return std::nullopt;
  std::vector<Array> results;
  for (const Stage* output : built.outputs()) results.push_back(evaluateStage(*output));
  return results;
}

}  // namespace kiln
