#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {

void foldTable(Stage& stage) {
  constexpr double mostWork = 1 << 18;
  if (!stage.body || stage.isPinned || !isStatic(stage.shape) || !isCompileTimeConstant(stage.body)) return;
  // A fill or a view costs nothing as it is.
  if (stage.body->opcode == Opcode::Constant || stage.body->opcode == Opcode::Load) return;
  // Nor may a low-precision weight be expanded to full precision.
  constexpr int64_t fewElements = 1024;
  for (const Stage* source : sourcesOf(stage.body)) {
    if (source->data->size() > fewElements && byteSize(source->type) < byteSize(stage.type)) return;
  }
  double work = estimate(product(stage.shape));
  for (const Value& node : nodesOf(stage.body, Opcode::Reduce)) work *= estimate(termCount(node));
  if (work > mostWork) return;
  stage.data = evaluateStage(stage);
  stage.body = {};
  stage.minorAxis.reset();
}

}  // namespace kiln
