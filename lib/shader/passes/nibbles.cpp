// A GPU converts any byte of a word to a float in one instruction. So the eight 4-bit codes of a word are
// first spread over the bytes of two words, which takes three instructions where extracting each takes eight.
#include "lib/shader/passes/passes.h"

namespace kiln::shader {

void spreadNibbles(Shader& shader, const Target& target) {
  if (target.isSimd()) return;
  rewrite(shader, target, [](Builder& b, const Instruction& field) -> std::optional<Id> {
    using enum Opcode;
    const auto constantOf = [&](Id id) { return b[id].op == Op::Constant ? b[id].literal.integer() : -1; };
    const Ids& x = field.operands;
    if (field.op != Op::ExtractBits || field.type != ElementType::Uint32 || constantOf(x[1]) != 0 ||
        constantOf(x[2]) != 4)
      return std::nullopt;
    const Instruction shift = b[x[0]];
    const int64_t distance = shift.opcode == ShiftRight ? constantOf(shift.operands[1]) : -1;
    if (distance < 0 || distance >= 32 || distance % 4 != 0) return std::nullopt;
    const Id bytes =
        b.apply(And, {b.apply(ShiftRight, {shift.operands[0], b.word(distance % 8)}), b.word(0x0f0f0f0f)});
    return b.add({Op::ExtractBits, ElementType::Uint32, {bytes, b.integer(distance / 8 * 8), b.integer(8)}});
  });
}

}  // namespace kiln::shader
