#include "kiln/support/error.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

const Type pair(Uint32, 2);

bool isLong(ElementType type) { return type == Int64 || type == Uint64; }

Id convertPair(Builder& b, Id value, ElementType from, ElementType to) {
  if (isLong(from) && isLong(to)) return value;
  if (isLong(from) && isReal(to))
    return b.call(from == Int64 ? "signedPairToReal" : "pairToReal", Float32, {value});
  if (isLong(from)) return b.convert(b.component(value, 0), to);
  if (isReal(from) || from == Int32) return b.call(isReal(from) ? "realToPair" : "intToPair", pair, {value});
  return b.vector({b.convert(value, Uint32), b.word(0)});
}

Id applyToPairs(Builder& b, Opcode opcode, bool isSigned, const Ids& x) {
  const auto less = [&](Id left, Id right) {
    return b.call(isSigned ? "signedPairLess" : "pairLess", Bool, {left, right});
  };
  const auto quotient = [&] { return b.call(isSigned ? "signedPairDivide" : "pairDivide", pair, x); };
  switch (opcode) {
    case Equal:
    case Not:
    case And:
    case Or:
    case Xor: return b.apply(opcode, x);
    case Less: return less(x[0], x[1]);
    case LessEqual: return b.apply(Not, {less(x[1], x[0])});
    case Min: return b.select(less(x[0], x[1]), x[0], x[1]);
    case Max: return b.select(less(x[0], x[1]), x[1], x[0]);
    case Neg: return b.call("pairNegate", pair, x);
    case Abs: return isSigned ? b.call("pairMagnitude", pair, x) : x[0];
    case Add: return b.call("pairAdd", pair, x);
    case Sub: return b.call("pairSubtract", pair, x);
    case Mul: return b.call("pairMultiply", pair, x);
    case Div: return quotient();
    case Remainder:
      return b.call("pairSubtract", pair, {x[0], b.call("pairMultiply", pair, {quotient(), x[1]})});
    case Pow: return b.call(isSigned ? "signedPairPower" : "pairPower", pair, x);
    case ShiftLeft: return b.call("pairShiftLeft", pair, x);
    case ShiftRight: return b.call("pairShiftRight", pair, x);
    default: throw InternalError("an operation on floats was applied to a 64-bit integer");
  }
}

std::optional<Id> lower(Builder& b, Instruction& instruction) {
  const Op op = instruction.op;
  const ElementType type = instruction.type.element;
  if (op == Op::Constant && isLong(type)) {
    const auto bits = static_cast<uint64_t>(instruction.literal.integer());
    return b.vector({b.word(static_cast<uint32_t>(bits)), b.word(static_cast<uint32_t>(bits >> 32U))});
  }
  if (op == Op::Convert && (isLong(instruction.from) || isLong(type)))
    return convertPair(b, instruction.operands[0], instruction.from, type);
  // Such a target has no float64, so a bitcast can only be between a 64-bit integer and its two words.
  if (instruction.opcode == Bitcast && (isLong(type) || isLong(instruction.from)))
    return instruction.operands[0];
  if (op == Op::Apply && isLong(instruction.from))
    return applyToPairs(b, instruction.opcode, instruction.from == Int64, instruction.operands);
  if (isLong(type)) instruction.type = pair;
  if (isLong(instruction.format)) instruction.format = Uint32;
  return std::nullopt;
}

}  // namespace

void pairWords(Shader& shader, const Target& target) {
  shader.pairsWords = true;
  rewrite(shader, target, lower);
}

}  // namespace kiln::shader
