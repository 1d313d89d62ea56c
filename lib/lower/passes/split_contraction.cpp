// Known as split-K.
#include <algorithm>
#include <utility>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// How many pieces to cut the last variable of the reduction into.
int64_t countPieces(const Stage& kernel, const Contraction& contraction, const Target& target) {
  constexpr int64_t leastWork = 1 << 24;  // less is over before a second dispatch has begun
  constexpr int64_t leastDepth = 256;
  constexpr int64_t alignment = 32;  // of slabs in shared memory, and of blocks of quantised weights
  constexpr int64_t mostPieces = 64;
  const Shape extents = extentsOf(contraction.reduction->indices);
  if (!isStatic(kernel.shape) || !isStatic(extents)) return 1;
  const int64_t results = product(kernel.shape).constant();
  const int64_t depth = product(extents).constant();
  if (results < leastWork / depth || results == 0) return 1;
  // With a small tile for each core, a workgroup can share out the depth itself, and needs no second
  // dispatch.
  int64_t rows = 1;
  for (const size_t axis : contraction.rowAxes) rows *= kernel.shape[axis].constant();
  constexpr int64_t smallSide = 16;
  const int64_t resultsToFill = target.cores * smallSide * std::min(rows, smallSide);
  if (results >= resultsToFill || target.isSimd()) return 1;
  int64_t pieces = std::min({4 * resultsToFill / results, depth / leastDepth, mostPieces});
  while (pieces > 1 && extents.back().constant() % (pieces * alignment) != 0) --pieces;
  return pieces;
}

Stage& splitInto(int64_t pieces, Stage& kernel, const Contraction& contraction, Program& program) {
  const Value& reduction = contraction.reduction;
  const Shape extents = extentsOf(reduction->indices);
  const Expr length = floorDiv(extents.back(), pieces);
  program.setLabel(kernel.label);
  Stage& partial = program.compute(reduction.type(), joined({pieces}, kernel.shape), [&](const Indices& at) {
    const size_t last = extents.size() - 1;
    const Indices steps = program.indices(replaced(extents, last, length));
    Bindings bindings;
    bindIndices(bindings, kernel.axes, sublist(at, 1));
    bindIndices(bindings, reduction->indices, replaced(steps, last, at[0] * length + steps[last]));
    return contract(steps, substitute(contraction.left, bindings), substitute(contraction.right, bindings));
  });
  partial.segment = kernel.segment;
  partial.isHalfProduct = std::exchange(kernel.isHalfProduct, false);
  if (kernel.minorAxis) partial.minorAxis = *kernel.minorAxis + 1;
  const Expr piece = program.index(pieces);
  kernel.body = replaceNode(kernel.body, reduction,
                            reduce(Opcode::Add, {piece}, partial(joined({piece}, kernel.axes))));
  kernel.label += " (sum of pieces)";
  return partial;
}

}  // namespace

void splitContractions(LoweredModel& model, const Target& target) {
  std::vector<Stage*> kernels;
  for (Stage* kernel : model.stored) {
    if (const auto contraction = findContraction(*kernel)) {
      const int64_t pieces = countPieces(*kernel, *contraction, target);
      if (pieces > 1) kernels.push_back(&splitInto(pieces, *kernel, *contraction, model.program));
    }
    kernels.push_back(kernel);
  }
  model.stored = std::move(kernels);
}

}  // namespace kiln
