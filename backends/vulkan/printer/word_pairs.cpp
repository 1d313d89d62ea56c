#include "backends/vulkan/printer/word_pairs.h"

#include "backends/vulkan/printer/glsl.h"

namespace kiln::vulkan {

std::string pairLiteralText(Scalar value) {
  const auto bits = static_cast<uint64_t>(value.integer());
  return concat("uvec2(", static_cast<uint32_t>(bits), "u, ", bits >> 32U, "u)");
}

std::string toPairText(Shader& shader, const std::string& value, ElementType from) {
  if (isWordPair(shader, from)) return value;
  if (isReal(from)) return callFunction(shader, "realToPair", {value});
  return isSignedInteger(from) ? callFunction(shader, "intToPair", {value})
                               : concat("uvec2(uint(", value, "), 0u)");
}

std::string fromPairText(Shader& shader, const std::string& value, ElementType from, ElementType to) {
  if (!isReal(to)) return concat('(', value, ").x");
  return callFunction(shader, isSignedInteger(from) ? "signedPairToReal" : "pairToReal", {value});
}

std::string pairOperationText(Shader& shader, Opcode opcode, ElementType type, const Strings& x) {
  using enum Opcode;
  const bool isSigned = isSignedInteger(type);
  const auto call = [&](const char* name, const Strings& arguments) {
    return callFunction(shader, name, arguments);
  };
  const auto less = [&](const std::string& left, const std::string& right) {
    return call(isSigned ? "signedPairLess" : "pairLess", {left, right});
  };
  const auto quotient = [&] { return call(isSigned ? "signedPairDivide" : "pairDivide", x); };
  switch (opcode) {
    case Equal: return concat(x[0], " == ", x[1]);
    case Less: return less(x[0], x[1]);
    case LessEqual: return '!' + less(x[1], x[0]);
    case Min: return selectText(less(x[0], x[1]), x[0], x[1]);
    case Max: return selectText(less(x[0], x[1]), x[1], x[0]);
    case Not: return '~' + x[0];
    case And: return concat(x[0], " & ", x[1]);
    case Or: return concat(x[0], " | ", x[1]);
    case Xor: return concat(x[0], " ^ ", x[1]);
    case Neg: return call("pairNegate", x);
    case Abs: return isSigned ? call("pairMagnitude", x) : x[0];
    case Add: return call("pairAdd", x);
    case Sub: return call("pairSubtract", x);
    case Mul: return call("pairMultiply", x);
    case Div: return quotient();
    case Remainder: return call("pairSubtract", {x[0], call("pairMultiply", {quotient(), x[1]})});
    case Pow: return call(isSigned ? "signedPairPower" : "pairPower", x);
    case ShiftLeft: return call("pairShiftLeft", x);
    case ShiftRight: return call("pairShiftRight", x);
    default: throw InternalError("an operation on reals was applied to ", type);
  }
}

}  // namespace kiln::vulkan
