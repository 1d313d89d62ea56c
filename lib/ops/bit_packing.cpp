// Pack and Unpack. A row of codes is cut into groups, each group is one number in base `radix`, and the
// numbers follow each other in a stream of bits, lowest bit first.
#include <bit>

#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

using enum ElementType;
using enum Opcode;

struct Packing {
  int64_t radix = 0;
  Integers powers;  ///< the weight of each code of a group
  int64_t groupBits = 0;
  int64_t wordBits = 0;
  ElementType type = Uint32;  ///< holds a group or a word

  Expr groupsFor(const Expr& codes) const { return ceilDiv(codes, std::ssize(powers)); }
  Expr wordsFor(const Expr& codes) const { return ceilDiv(groupsFor(codes) * groupBits, wordBits); }
};

Packing packingOf(OpBuilder& op, ElementType word, const Expr& codes) {
  if (word != Uint8 && word != Uint32) throw InputError("its words are ", word, ", not uint8 or uint32");
  const Attributes& attributes = op.attributes();
  const bool hasBits = attributes.contains("bits");
  if (attributes.contains("radix") == hasBits || attributes.contains("group_size") == hasBits)
    throw InputError("it must have either bits, or both radix and group_size");
  const int64_t bits = attributes.integer("bits", 1);
  if (bits < 1 || bits > 8) throw InputError("its bits is ", bits, ", but must be from 1 to 8");
  Packing packing{
      .radix = attributes.integer("radix", int64_t{1} << bits), .powers = {}, .wordBits = bitSize(word)};
  const int64_t size = attributes.integer("group_size", 1);
  bool isValid = packing.radix >= 2 && packing.radix <= 256 && size >= 1;
  int64_t power = 1;
  while (isValid && std::ssize(packing.powers) < size) {
    packing.powers.push_back(power);
    isValid = !__builtin_mul_overflow(power, packing.radix, &power);
  }
  if (!isValid) {
    throw InputError("its radix is ", packing.radix, " and its group_size ", size,
                     ", but the radix must be from 2 to 256, and a group must fit in 63 bits");
  }
  packing.groupBits = std::bit_width(static_cast<uint64_t>(power - 1));
  packing.type = packing.groupBits > 32 ? Uint64 : Uint32;
  op.require(Expr::largestSize - 128 - packing.groupsFor(codes) * packing.groupBits,
             "a packed row must have under 2^31 bits");
  return packing;
}

/// Cuts the stream that `source` holds along `axis`, `from` bits in each element, into `count` elements of
/// `to` bits. The bits of a result above those are not cleared.
const Stage& recut(OpBuilder& op, const Stage& source, size_t axis, int64_t from, int64_t to,
                   const Expr& count, ElementType type) {
  const int64_t pieces = from % to == 0 ? 1 : to % from == 0 ? to / from : (to + 2 * from - 2) / from;
  return op.compute(type, replaced(source.shape, axis, count), [&](const Indices& at) {
    const Expr piece = op.program().index(pieces);
    const Expr position = floorDiv(at[axis] * to, from) + piece;
    const Expr shift = piece * from - mod(at[axis] * to, from);
    const Value bits = guard({source.shape[axis] - 1 - position},
                             cast(source(replaced(at, axis, position)), type), number(type, 0));
    // The pieces do not overlap, so adding them joins them.
    return reduce(Add, {piece},
                  apply(ShiftLeft, apply(ShiftRight, bits, countAs(type, max(-shift, 0))),
                        countAs(type, max(shift, 0))));
  });
}

const Stage& powersOf(OpBuilder& op, const Packing& packing) {
  return op.program().constant(Array::ofIntegers(packing.type, {std::ssize(packing.powers)}, packing.powers));
}

void pack(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  if (x.type != Uint8) throw InputError("its codes are ", x.type, ", not uint8");
  const size_t axis = toAxis(op.attributes().integer("axis", -1), x.rank());
  const ElementType word = typeAttribute(op, "output_type", Uint8);
  const Expr& count = x.shape[axis];
  const Packing packing = packingOf(op, word, count);
  const Stage& powers = powersOf(op, packing);
  const Stage& groups =
      op.compute(packing.type, replaced(x.shape, axis, packing.groupsFor(count)), [&](const Indices& at) {
        const Expr digit = op.program().index(powers.shape[0]);
        const Expr position = at[axis] * powers.shape[0] + digit;
        const Value code = guard({count - 1 - position}, x(replaced(at, axis, position)), number(Uint8, 0));
        return reduce(Add, {digit}, cast(code, packing.type) * powers({digit}));
      });
  const Stage& words =
      recut(op, groups, axis, packing.groupBits, packing.wordBits, packing.wordsFor(count), packing.type);
  op.output(word, words.shape, [&](const Indices& at) { return cast(words(at), word); });
}

void unpack(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const size_t axis = toAxis(op.attributes().integer("axis", -1), x.rank());
  const Expr count = scalarSize(op, 1);
  op.require(count, "its count must not be negative");
  const Packing packing = packingOf(op, x.type, count);
  op.requireEqual(x.shape[axis], packing.wordsFor(count),
                  "the number of words and the number that its count needs");
  const Stage& powers = powersOf(op, packing);
  const Stage& groups =
      recut(op, x, axis, packing.wordBits, packing.groupBits, packing.groupsFor(count), packing.type);
  const Value mask = literal(packing.type, Scalar::ofInteger(INT64_MAX >> (63 - packing.groupBits)));
  op.output(Uint8, replaced(x.shape, axis, count), [&](const Indices& at) {
    const Expr& size = powers.shape[0];
    const Value group = apply(And, groups(replaced(at, axis, floorDiv(at[axis], size))), mask);
    if (size == 1) return cast(group, Uint8);
    return cast(apply(Remainder, group / powers({mod(at[axis], size)}), countAs(packing.type, packing.radix)),
                Uint8);
  });
}

}  // namespace

void registerBitPacking() {
  registerOp("Pack", pack);
  registerOp("Unpack", unpack);
}

}  // namespace kiln::ops
