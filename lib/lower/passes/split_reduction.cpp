#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {

void splitReduction(Stage& stage, Program& program) {
  constexpr int64_t pieceLength = 4096;
  const Value reduction = findReduction(stage.body);
  if (!reduction || reduction->isContraction) return;
  const Shape extents = extentsOf(reduction->indices);
  const Expr length = product(extents);
  if (estimate(length) < 8 * pieceLength) return;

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
}

}  // namespace kiln
