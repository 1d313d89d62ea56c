// The printer marks exact operations so that no driver may regroup them. This pass handles what drivers do in
// spite of that mark.
#include <cmath>

#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// The same float, in a form that the driver cannot reason about.
Id opaque(Builder& b, Id value) {
  const ElementType type = b[value].type.element;
  const int words = byteSize(type) / 4;
  const Id zero = b.vector(Ids(words, b.builtin(Builtin::HiddenZero)));
  return b.bitcast(b.apply(Or, {b.bitcast(value, {Uint32, words}), zero}), type);
}

/// The reciprocal of a constant power of two, by which multiplying is the same as dividing.
std::optional<double> exactInverse(const Instruction& divisor) {
  if (divisor.op != Op::Constant) return std::nullopt;
  const double number = divisor.literal.real();
  int exponent = 0;
  const bool isPowerOfTwo = std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 126;
  return isPowerOfTwo ? std::optional(1 / number) : std::nullopt;
}

/// Whether it is a sigmoid's 1 + exp(x), which is only approximate itself.
bool isOnePlusExp(const Builder& b, const Instruction& value) {
  return value.opcode == Add && value.op == Op::Apply && b[value.operands[0]].op == Op::Constant &&
         b[value.operands[1]].opcode == Exp;
}

/// A device's own division may be a few units off in the last place.
std::optional<Id> exactDivision(Builder& b, const Instruction& division, Id divisor) {
  const ElementType type = division.from;
  if (const auto inverse = exactInverse(b[divisor]))
    return b.apply(Mul, type, {division.operands[0], b.constant(type, Scalar::ofReal(*inverse))}, true);
  if (isOnePlusExp(b, b[divisor])) return std::nullopt;
  return b.add({.op = Op::Call,
                .type = type,
                .operands = division.operands,
                .isExact = true,
                .name = type == Float64 ? "wideQuotient" : "exactQuotient"});
}

/// A driver may drop a pair of conversions, even though the first of them rounds.
bool undoesRounding(const Builder& b, const Instruction& cast) {
  const Instruction& first = b[cast.operands[0]];
  return first.opcode == Cast && isReal(first.format) && byteSize(first.format) >= 4 &&
         byteSize(first.from) >= 4 && byteSize(cast.format) >= 4;
}

/// A driver may make this pair of conversions into its own rounding of doubles, which `wideFloor` avoids.
bool truncatesDouble(const Builder& b, const Instruction& cast) {
  const Instruction& first = b[cast.operands[0]];
  return first.opcode == Cast && first.from == Float64 && cast.format == Float64 && !isReal(cast.from) &&
         byteSize(cast.from) >= 4;
}

std::optional<Id> protect(Builder& b, Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  Ids& operands = instruction.operands;
  if (opcode == Cast && undoesRounding(b, instruction)) operands[0] = opaque(b, operands[0]);
  if (opcode == Cast && truncatesDouble(b, instruction))
    operands[0] = b.apply(Xor, {operands[0], b.convert(b.builtin(Builtin::HiddenZero), instruction.from)});
  if (!instruction.isExact) return std::nullopt;

  // Whatever it is told, lavapipe takes x * 0, x - x and 0 / x to be 0, and x / 0 to be undefined.
  const Id second = operands[1];
  if (operands[0] == second && opcode != Add && opcode != Mul) operands[1] = opaque(b, second);
  instruction.isExact = opcode == Add || opcode == Sub || opcode == Mul || opcode == Div;
  for (Id& operand : operands) {
    if (instruction.isExact && b[operand].op == Op::Constant && b[operand].literal.integer() == 0)
      operand = opaque(b, operand);
  }
  return opcode == Div ? exactDivision(b, instruction, second) : std::nullopt;
}

}  // namespace

void enforceFloatContract(Shader& shader, const Target& target) { rewrite(shader, target, protect); }

}  // namespace kiln::shader
