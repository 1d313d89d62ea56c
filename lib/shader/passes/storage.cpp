// How a tensor's elements lie in memory, and how a shader reaches them.
#include <algorithm>

#include "kiln/support/text.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// The type that memory is declared with. Devices have no bool there, and no small float but float16.
ElementType storageType(ElementType type) {
  if (byteSize(type) >= 4 || type == Float16) return type;
  if (isSignedInteger(type)) return byteSize(type) == 1 ? Int8 : Int16;
  return byteSize(type) == 1 ? Uint8 : Uint16;
}

Id fromCode(Builder& b, Id code, ElementType type) {
  if (type == Bool) return b.apply(Not, {b.apply(Equal, {code, b.word(0)})});
  return isReal(type) ? decodeFloat(b, code, type) : code;
}

Id toCode(Builder& b, Id value, ElementType type) {
  if (type == Bool) return b.convert(value, Uint32);
  return isReal(type) ? encodeFloat(b, value, type) : value;
}

/// Reads an element or a vector through `Fetch` or `Peek`.
Id readAt(Builder& b, Op op, const Instruction& load, Id place) {
  const ElementType stored = storageType(load.format);
  const Id value = b.add({.op = op,
                          .type = {registerType(stored), load.type.width},
                          .operands = {load.operands[0], place},
                          .format = stored});
  return stored == load.format ? value : fromCode(b, value, load.format);
}

/// Writes one through `Put` or `Poke`.
void writeAt(Builder& b, Op op, const Instruction& store, Id place) {
  const ElementType stored = storageType(store.format);
  Ids values(store.operands.begin() + 2, store.operands.end());
  for (Id& value : values) {
    if (stored != store.format) value = toCode(b, value, store.format);
    // A device may round to float16 in any direction, so the value is rounded first.
    if (stored == Float16) value = b.cast(value, Float32, Float16);
  }
  const Id value = b.vector(values);
  b.add({.op = op, .type = b[value].type, .operands = {store.operands[0], place, value}, .format = stored});
}

/// For an element of under 32 bits: the index of its word, its lowest bit there, and its number of bits.
std::array<Id, 3> placeInWords(Builder& b, ElementType type, Id index) {
  const int perWord = 4 / byteSize(type);
  const Id bits = b.integer(8 * byteSize(type));
  const Id word = b.apply(ShiftRight, {index, b.integer(perWord / 2)});
  return {word, b.apply(Mul, {b.apply(And, {index, b.integer(perWord - 1)}), bits}), bits};
}

Id readFromWords(Builder& b, Id array, ElementType type, Id index) {
  const auto wordAt = [&](Id place) {
    return b.add({.op = Op::Fetch, .type = Uint32, .operands = {array, place}, .format = Uint32});
  };
  if (byteSize(type) == 8) {
    const Id first = b.apply(Mul, {index, b.integer(2)});
    return b.bitcast(b.vector({wordAt(first), wordAt(b.apply(Add, {first, b.integer(1)}))}), type);
  }
  if (byteSize(type) == 4)
    return isReal(type) ? b.bitcast(wordAt(index), type) : b.convert(wordAt(index), type);
  const auto [word, shift, bits] = placeInWords(b, type, index);
  const ElementType codeType = isSignedInteger(type) ? Int32 : Uint32;
  return fromCode(b, b.add({Op::ExtractBits, codeType, {b.convert(wordAt(word), codeType), shift, bits}}),
                  type);
}

void writeToWords(Builder& b, const Instruction& store, Id index) {
  const auto put = [&](Id place, Id word) {
    b.add({.op = Op::Put, .type = Uint32, .operands = {store.operands[0], place, word}, .format = Uint32});
  };
  const Id value = store.operands[2];
  if (byteSize(store.format) == 4)
    return put(index, isReal(store.format) ? b.bitcast(value, Uint32) : b.convert(value, Uint32));
  if (byteSize(store.format) == 8) {
    const Id first = b.apply(Mul, {index, b.integer(2)});
    const Id words = b.bitcast(value, {Uint32, 2});
    put(first, b.component(words, 0));
    return put(b.apply(Add, {first, b.integer(1)}), b.component(words, 1));
  }
  // This is atomic because other invocations write the rest of the word.
  const auto [word, shift, bits] = placeInWords(b, store.format, index);
  const Id code = b.convert(toCode(b, store.operands[2], store.format), Uint32);
  const Id hole = b.add({Op::InsertBits, Uint32, {b.word(UINT32_MAX), b.word(0), shift, bits}});
  b.add({.op = Op::AtomicAnd, .type = Uint32, .operands = {store.operands[0], word, hole}, .format = Uint32});
  const Id field = b.add({Op::InsertBits, Uint32, {b.word(0), code, shift, bits}});
  b.add({.op = Op::AtomicOr, .type = Uint32, .operands = {store.operands[0], word, field}, .format = Uint32});
}

Id addressOfZeros(Builder& b) {
  const std::vector<Array>& arrays = b.shader().arrays;
  const auto place =
      static_cast<int>(std::ranges::find(arrays, Array::Space::Zeros, &Array::space) - arrays.begin());
  if (place == std::ssize(arrays)) b.addArray({Array::Space::Zeros, Uint8, zeroPageBytes});
  return b.add({Op::Address, Int64, {b.array(place)}});
}

/// Accesses whose offsets differ by a constant share one base address. Under a guard it is the base that is
/// switched, to a page of zeros, so a padded convolution pays for its padding once for a whole run of
/// channels. Addresses are unchecked, so the constant that is left must stay inside that page.
Id addressOf(Builder& b, const Instruction& access, Id guard) {
  const auto bytes = [&](int64_t count) {
    return b.constant(Int64, Scalar::ofInteger(count * byteSize(access.format)));
  };
  const int64_t near =
      guard ? mod(access.expr.constant(), zeroPageElements).constant() : access.expr.constant();
  const Expr far = access.expr - near;
  Id base = b.add({Op::Address, Int64, {access.operands[0]}});
  if (far != 0) base = b.apply(Add, {base, b.apply(Mul, {b.convert(b.index(far), Int64), bytes(1)})});
  if (guard) base = b.select(guard, base, addressOfZeros(b));
  return near == 0 ? base : b.apply(Add, {base, bytes(near)});
}

Id lowerLoad(Builder& b, const Instruction& load) {
  const Id array = load.operands[0];
  // A load that is the same in every invocation is as safe as it is in the first, which is always useful.
  Id guard = load.operands[1];
  if (b.varies(load.expr) || b.varies(guard)) guard = b.both(guard, load.operands[2]);
  if (b.target().access == BufferAccess::Addresses)
    return readAt(b, Op::Peek, load, addressOf(b, load, guard));

  // Some drivers take minutes to compile a few hundred branches, so a guard only chooses element 0 instead.
  // That is always bound, even for an empty tensor.
  const Id index = b.select(guard, b.index(floorDiv(load.expr, load.type.width)), b.integer(0));
  const Id value = isStoredAsWords(b.arrayOf(array), b.target()) ? readFromWords(b, array, load.format, index)
                                                                 : readAt(b, Op::Fetch, load, index);
  return guard ? b.select(guard, value, b.zero(load.type)) : value;
}

void lowerStore(Builder& b, const Instruction& store) {
  const bool usesAddress = b.target().access == BufferAccess::Addresses;
  const Id place = usesAddress ? addressOf(b, store, {}) : b.index(floorDiv(store.expr, store.type.width));
  b.when(store.operands[1], [&] {
    if (isStoredAsWords(b.arrayOf(store.operands[0]), b.target())) return writeToWords(b, store, place);
    writeAt(b, usesAddress ? Op::Poke : Op::Put, store, place);
  });
}

}  // namespace

bool isStoredAsWords(const Array& array, const Target& target) {
  const int bits = 8 * byteSize(array.type);
  if (target.access == BufferAccess::Addresses) return false;
  if (array.type == Float16 && target.allows(wgslHalfFeature)) return array.isPool;
  return array.isPool || (bits < 32 && !target.allows(concat("storageBuffer", bits, "BitAccess")));
}

void lowerStorage(Shader& shader, const Target& target) {
  rewrite(shader, target, [](Builder& b, const Instruction& access) -> std::optional<Id> {
    if (access.op == Op::Load) return lowerLoad(b, access);
    if (access.op != Op::Store) return std::nullopt;
    lowerStore(b, access);
    return Id();
  });
}

}  // namespace kiln::shader
