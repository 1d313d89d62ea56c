#include "kiln/support/short_real.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// The library has one encoder and one decoder for all floats of a byte or less, which take the format as
/// numbers.
Ids withFormat(Builder& b, Id value, ElementType format) {
  const auto [sign, fractionBits, bias, largest, overflow, nan] = ShortReal::of(format);
  Ids arguments{value};
  for (const int number : {sign, fractionBits, bias, largest, overflow, nan})
    arguments.push_back(b.integer(number));
  return arguments;
}

Id bitsOf(Builder& b, Id word, int first, int count) {
  return b.add({Op::ExtractBits, b[word].type, {word, b.integer(first), b.integer(count)}});
}

/// What the value would be after it was stored as `format` and loaded again.
Id fitted(Builder& b, Id value, ElementType format) {
  if (format == registerType(format)) return value;
  if (!isReal(format)) return bitsOf(b, value, 0, bitSize(format));
  if (byteSize(format) == 1) return decodeFloat(b, encodeFloat(b, value, format), format);
  return b.call(format == Float16 ? "roundToFloat16" : "roundToBfloat16", Float32, {value});
}

Id lowerCast(Builder& b, Id value, ElementType from, ElementType to) {
  if (to == Bool) return b.apply(Not, {b.apply(Equal, {value, b.zero(from)})});
  // A negative float is undefined as a uint32, but wraps properly by way of int32.
  if (isReal(from) && isUnsignedInteger(to) && byteSize(to) < 4) value = b.convert(value, Int32);
  return fitted(b, b.convert(value, registerType(to)), to);
}

std::optional<Id> lower(Builder& b, Instruction& instruction) {
  if (instruction.op != Op::Apply) return std::nullopt;
  const ElementType format = instruction.format;
  if (instruction.opcode == Cast) return lowerCast(b, instruction.operands[0], instruction.from, format);
  if (instruction.opcode == Bitcast && isReal(format) && byteSize(format) < 4)
    return decodeFloat(b, instruction.operands[0], format);
  instruction.from = registerType(instruction.from);
  instruction.format = registerType(format);
  return fitted(b, b.add(std::move(instruction)), format);
}

}  // namespace

Id encodeFloat(Builder& b, Id value, ElementType format) {
  if (format == Float16) return b.call("float16Bits", Uint32, {fitted(b, value, format)});
  if (format == Bfloat16) return bitsOf(b, b.bitcast(fitted(b, value, format), Uint32), 16, 16);
  if (format == Float8e8m0) return bitsOf(b, b.bitcast(value, Uint32), 23, 8);
  return b.call("encodeByteReal", Uint32, withFormat(b, value, format));
}

Id decodeFloat(Builder& b, Id code, ElementType format) {
  if (format == Float16) return b.add({Op::UnpackHalf, Float32, {code}});
  if (format == Bfloat16) return b.bitcast(b.apply(ShiftLeft, {code, b.word(16)}), Float32);
  if (format == Float8e8m0) return b.call("decodeExponent", Float32, {code});
  return b.call("decodeByteReal", Float32, withFormat(b, code, format));
}

void lowerSmallTypes(Shader& shader, const Target& target) { rewrite(shader, target, lower); }

}  // namespace kiln::shader
