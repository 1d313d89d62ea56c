#include "kiln/codegen/packing.h"

#include "kiln/kernel/evaluator.h"
#include "kiln/kernel/traversal.h"

namespace kiln::vulkan {

bool canPack(const Contraction& contraction) {
  return contraction.laneAxis && isCompileTimeConstant(contraction.right) &&
         isStatic(extentsOf(contraction.reduction->indices));
}

void packRightOperand(Stage& kernel, Program& program, int64_t width) {
  const auto contraction = findContraction(kernel);
  if (!contraction || !contraction->laneAxis || !canPack(*contraction)) return;
  const Value& right = contraction->right;
  const Expr column = kernel.axes[*contraction->laneAxis];
  const Expr columns = kernel.shape[*contraction->laneAxis];
  const Indices& inner = contraction->reduction->indices;
  Indices outer;
  for (const Expr& axis : kernel.axes) {
    if (axis != column && mentions(right, axis)) outer.push_back(axis);
  }

  // A plain weight keeps its storage type.
  const ElementType type = right->stage ? right->stage->type : right.type();
  const Shape shape =
      joined(joined(extentsOf(outer), {ceilDiv(columns, width)}), joined(extentsOf(inner), {width}));
  const Stage& layout = program.compute(type, shape, [&](const Indices& at) {
    const Expr source = at[outer.size()] * width + at.back();
    Bindings bindings;
    bindIndices(bindings, outer, at);
    bindIndex(bindings, column, source);
    bindIndices(bindings, inner, sublist(at, outer.size() + 1));
    return guard({columns - 1 - source}, substitute(right, bindings), number(type, 0));
  });
  const Stage& packed = program.constant(evaluateStage(layout));
  const Value load =
      packed(joined(joined(outer, {floorDiv(column, width)}), joined(inner, {mod(column, width)})));
  kernel.body = replaceNode(kernel.body, contraction->reduction, contract(inner, contraction->left, load));
}

}  // namespace kiln::vulkan
