#include "lib/ops/bit_masks.h"

#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

Value bitAt(const Expr& bit) { return apply(ShiftLeft, number(Uint32, 1), cast(asInt32(bit), Uint32)); }
Value shifted(const Value& word, int distance) { return apply(ShiftRight, word, number(Uint32, distance)); }
Value masked(const Value& word, uint32_t mask) { return apply(And, word, number(Uint32, mask)); }

}  // namespace

Value bitIf(const Value& flag, const Expr& bit) { return where(flag, bitAt(bit), 0); }

Value hasBit(const Value& word, const Expr& bit) { return less(0, apply(And, word, bitAt(bit))); }

// Neighbouring fields are added in place, and the multiplication adds the four bytes into the highest.
Value countBits(const Value& word) {
  const Value pairs = word - masked(shifted(word, 1), 0x55555555);
  const Value nibbles = masked(pairs, 0x33333333) + masked(shifted(pairs, 2), 0x33333333);
  const Value bytes = masked(nibbles + shifted(nibbles, 4), 0x0f0f0f0f);
  return cast(shifted(bytes * 0x01010101, 24), Int32);
}

Value countBitsBelow(const Value& word, const Expr& bit) {
  return countBits(apply(And, word, bitAt(bit) - 1));
}

const Stage& packFlags(OpBuilder& op, const Expr& length, const Flag& flag) {
  return op.compute(Uint32, {ceilDiv(length, wordBits)}, [&](const Indices& at) {
    const Expr bit = op.program().index(wordBits);
    const Expr position = at[0] * wordBits + bit;
    return reduce(Add, {bit}, guard({length - 1 - position}, bitIf(flag(position), bit), number(Uint32, 0)));
  });
}

CountedFlags::CountedFlags(OpBuilder& op, const Expr& length, const Flag& flag)
    : op_(op),
      words_(packFlags(op, length, flag)),
      upTo_(foldPrefixes(
          op, op.compute(Int32, words_.shape, [&](const Indices& at) { return countBits(words_(at)); }), 0,
          Add)) {}

Value CountedFlags::countInFirstWords(const Expr& words) const {
  return guard({words - 1}, upTo_({words - 1}), number(Int32, 0));
}

// It searches for the word and then for the bit, so few true flags cost little.
Value CountedFlags::positionOf(const Value& rank) const {
  const Expr trial = op_.program().index(words_.shape[0]);
  const Value place = search(trial, less(rank, upTo_({trial})));
  const Value word = loadAtOffset(op_, words_, {}, place);
  const Value rankInWord = rank - loadAtOffset(op_, upTo_, {}, place) + countBits(word);
  const Expr bit = op_.program().index(wordBits);
  return place * wordBits + search(bit, less(rankInWord, countBitsBelow(word, bit))) - 1;
}

const Stage& positionsWhere(OpBuilder& op, const Expr& length, const Flag& flag) {
  const CountedFlags flags(op, length, flag);
  const Stage& total = op.compute(
      Int32, {}, [&](const Indices&) { return flags.countInFirstWords(ceilDiv(length, wordBits)); });
  Stage& positions = op.compute(Int32, length == 0 ? Shape{0} : op.readBack(total),
                                [&](const Indices& at) { return flags.positionOf(asInt32(at[0])); });
  // Fused into a gather of rows, the searches would be repeated for each element.
  positions.isPinned = true;
  return positions;
}

}  // namespace kiln::ops
