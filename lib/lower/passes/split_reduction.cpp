#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

constexpr int64_t pieceLength = 4096;

/// Returns the stage that reduces the pieces.
Stage& splitInPieces(Stage& stage, const Value& reduction, Program& program) {
  const Shape extents = extentsOf(reduction->indices);
  const Expr length = product(extents);
  const Expr pieces = ceilDiv(length, pieceLength);
  const Opcode combiner = reduction->combiner;
  const ElementType type = reduction.type();
  Stage& partial = program.compute(type, joined(stage.shape, {pieces}), [&](const Indices& at) {
    const Expr step = program.index(pieceLength);
    const Expr offset = at.back() * pieceLength + step;
    Bindings bindings;
    bindIndices(bindings, stage.axes, at);
    bindIndices(bindings, reduction->indices, unflatten(offset, extents));
    return reduce(combiner, {step},
                  guard({length - 1 - offset}, substitute(reduction->operands[0], bindings),
                        literal(type, identityOf(combiner, type))));
  });
  partial.segment = stage.segment;
  const Expr piece = program.index(pieces);
  stage.body =
      replaceNode(stage.body, reduction, reduce(combiner, {piece}, partial(joined(stage.axes, {piece}))));
  return partial;
}

}  // namespace

void splitReduction(Stage& stage, Program& program) {
  const Value reduction = findReduction(stage.body);
  if (reduction && !reduction->isContraction && estimate(termCount(reduction)) >= 8 * pieceLength)
    splitInPieces(stage, reduction, program);
}

void splitDynamicReductions(LoweredModel& model, const Target& target) {
  if (target.isSimd()) return;
  constexpr int64_t fewResults = 16;
  std::vector<Stage*> kernels;
  for (Stage* kernel : model.stored) {
    const std::vector<Value> reductions = nodesOf(kernel->body, Opcode::Reduce);
    // A reduction under a condition or a lookup may be out of bounds elsewhere.
    const bool isPlain =
        reductions.size() == 1 && !reductions[0]->isContraction &&
        std::ranges::all_of(nodesOf(kernel->body), [&](const Value& node) {
          return node->indices.empty() || node.get() == reductions[0].get() || !findReduction(node);
        });
    if (isPlain && provablyLess(product(kernel->shape), fewResults + 1)) {
      const Expr length = termCount(reductions[0]);
      // The pieces of a reduction that is split already are few enough for one workgroup.
      if (!length.isConstant() && !provablyLess(length, Expr::largestSize / pieceLength + 2)) {
        model.program.setLabel(kernel->label);
        kernels.push_back(&splitInPieces(*kernel, reductions[0], model.program));
      }
    }
    kernels.push_back(kernel);
  }
  model.stored = std::move(kernels);
}

}  // namespace kiln
