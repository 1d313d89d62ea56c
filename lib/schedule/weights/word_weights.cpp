#include "lib/schedule/weights/word_weights.h"

#include <bit>

#include "kiln/kernel/traversal.h"
#include "kiln/support/text.h"
#include "lib/lower/analysis.h"

namespace kiln::codegen {

using enum ElementType;

int bitsInWord(ElementType type) { return static_cast<int>(std::bit_ceil<unsigned>(bitSize(type))); }

const Stage& asWords(const Stage& weight, Program& program) {
  Buffer bytes = bitsInWord(weight.type) < 8 ? weight.data->packedBytes() : weight.data->bytes();
  if (const size_t rest = bytes.size() % 4; rest != 0)
    bytes = Buffer(concat(bytes.view(), std::string(4 - rest, '\0')));
  return program.constant({Uint32, {static_cast<int64_t>(bytes.size() / 4)}, bytes});
}

Value loadFromWords(const Stage& words, const Stage& weight, const Indices& position) {
  const int bits = bitsInWord(weight.type);
  const Expr offset = storageOffset(weight, position);
  const Value shifted = apply(Opcode::ShiftRight, words({floorDiv(offset, 32 / bits)}),
                              cast(indexValue(mod(offset, 32 / bits) * bits), Uint32));
  if (!isReal(weight.type)) return cast(shifted, weight.type);
  return cast(bitcast(apply(Opcode::And, shifted, number(Uint32, (1 << bits) - 1)), weight.type), Float32);
}

void packSubByteWeights(Stage& kernel, Program& program) {
  std::map<const Stage*, const Stage*> words;
  kernel.body = rewrite(kernel.body, [&](const Value& node) {
    const Stage* weight = node->stage;
    if (!weight || !weight->data || weight->type == Bool || bitsInWord(weight->type) >= 8) return node;
    if (!words.contains(weight)) words[weight] = &asWords(*weight, program);
    return loadFromWords(*words[weight], *weight, node->indices);
  });
}

}  // namespace kiln::codegen
