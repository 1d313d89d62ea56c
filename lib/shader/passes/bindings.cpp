#include <algorithm>

#include "lib/shader/passes/passes.h"

namespace kiln::shader {

void splitBindings(Shader& shader, const Target& target) {
  const auto isSplit = [&](const Array& array) { return array.bindingCount(target.bindings) > 1; };
  if (std::ranges::none_of(shader.arrays, isSplit)) return;
  rewrite(shader, target, [&](Builder& b, Instruction& access) -> std::optional<Id> {
    const bool usesBinding = access.op == Op::Fetch || (access.op >= Op::Put && access.op <= Op::AtomicOr);
    if (!usesBinding || !isSplit(b.arrayOf(access.operands[0]))) return std::nullopt;
    const int64_t count = b.arrayOf(access.operands[0]).bindingCount(target.bindings);
    const Id length = b.word(target.bindings.largestRange / (byteSize(access.format) * access.type.width));
    const Id index = b.convert(access.operands[1], ElementType::Uint32);
    const Id binding = b.apply(Opcode::Div, {index, length});
    const Id offset =
        b.convert(b.add({Op::Modulo, ElementType::Uint32, {index, length}}), ElementType::Int32);
    Id value;
    for (access.number = 0; access.number < count; ++access.number) {
      const Id isHere = b.apply(Opcode::Equal, {binding, b.word(access.number)});
      access.operands[1] = b.select(isHere, offset, b.integer(0));
      if (access.op == Op::Fetch) {
        value = value ? b.select(isHere, b.add(access), value) : b.add(access);
      } else {
        b.when(isHere, [&] { b.add(access); });
      }
    }
    return value;
  });
}

}  // namespace kiln::shader
