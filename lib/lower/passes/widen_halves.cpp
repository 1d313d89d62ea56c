// A SIMD target has no arithmetic in 16 bits, and loads such floats one lane at a time.
#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

bool isHalf(ElementType type) { return isReal(type) && byteSize(type) == 2; }

/// Gives a quantised weight scales in float32, and leaves the product so. Rounding it would take longer than
/// all the multiplications that use it.
void decodeInFloat32(Stage& kernel, Program& program) {
  const auto contraction = findContraction(kernel);
  if (!contraction || !isCompileTimeConstant(contraction->right)) return;
  Value weight = contraction->right;
  while (weight->opcode == Opcode::Cast && (isHalf(weight.type()) || isHalf(weight->operands[0].type())))
    weight = weight->operands[0];
  const auto isCode = [](const Stage* source) { return bitSize(source->type) <= 8; };
  if (weight->opcode != Opcode::Mul || weight.type() != contraction->right.type() ||
      std::ranges::none_of(sourcesOf(weight->operands[0]), isCode))
    return;
  if (const Value scale = weight->operands[1]; scale->stage && isHalf(scale->stage->type)) {
    const Stage& scales = program.constant(scale->stage->data->converted(ElementType::Float32));
    weight = weight->operands[0] * scales(scale->indices);
  }
  kernel.body = replaceNode(kernel.body, contraction->reduction,
                            contract(contraction->reduction->indices, contraction->left, weight));
}

}  // namespace

void widenHalves(LoweredModel& model, const Target& target) {
  if (!target.isSimd()) return;
  for (Stage* kernel : model.stored) {
    decodeInFloat32(*kernel, model.program);
    if (kernel->isPinned || !isHalf(kernel->type)) continue;
    kernel->body = cast(kernel->body, kernel->type);
    kernel->type = ElementType::Float32;
  }
}

}  // namespace kiln
