// Fusion stores whatever a matmul would compute many times over. But a GPU converts an operand to float16 on
// its way into shared memory at little cost, and for a small tensor that costs less than another dispatch.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

bool isCastToHalf(const Stage& stage) {
  const std::vector<Value> nodes = nodesOf(stage.body);
  return stage.type == ElementType::Float16 && nodesOf(stage.body, Opcode::Load).size() == 1 &&
         std::ranges::all_of(nodes, [](const Value& node) {
           return node->opcode == Opcode::Load || node->opcode == Opcode::Cast;
         });
}

}  // namespace

void fuseOperandCasts(LoweredModel& model, const Target& target) {
  if (target.isSimd() || !target.allows("shaderFloat16")) return;
  Readers readers(model.stored);
  for (const Stage* cast : model.stored) {
    Stage* matmul = readers.only(*cast);
    if (!matmul || !matmul->isHalfProduct || !isCastToHalf(*cast) ||
        estimate(product(cast->shape)) * target.movementCost > target.dispatchCost)
      continue;
    // A load that is gathered from another layout would make the whole matmul slow.
    const Value load = nodesOf(cast->body, Opcode::Load)[0];
    const Value body = inlined(*cast, matmul->body);
    if (storageOffset(*load->stage, load->indices) != storageOffset(*cast, cast->axes) ||
        !fitsInKernel(*matmul, body, target.bindings))
      continue;
    matmul->body = body;
    readers.merge(*cast, *matmul);
  }
  readers.removeMerged(model.stored);
}

}  // namespace kiln
