#include "backends/vulkan/printer/glsl.h"

#include <cmath>

#include "backends/vulkan/printer/word_pairs.h"
#include "kiln/support/short_real.h"

namespace kiln::vulkan {
namespace {

using enum Opcode;

std::string wrapped(const std::string& text, ElementType type) {
  if (isReal(type) || type == ElementType::Bool || byteSize(type) >= 4) return text;
  return concat("bitfieldExtract(", text, ", 0, ", bitSize(type), ')');
}

std::string realText(Shader& shader, Opcode opcode, ElementType type, const Strings& x) {
  static const std::map<Opcode, const char*> exact{
      {Abs, "abs"}, {Floor, "floor"}, {Ceil, "ceil"}, {Round, "roundEven"}};
  static const std::map<Opcode, const char*> own{
      {Exp, "exponential"},   {Sin, "sine"},       {Cos, "cosine"},       {Tan, "tangent"},
      {Expm1, "expm1"},       {Log, "logarithm"},  {Log1p, "log1p"},      {Erf, "erf"},
      {Asin, "arcSine"},      {Acos, "arcCosine"}, {Sinh, "hyperSine"},   {Cosh, "hyperCosine"},
      {Tanh, "hyperTangent"}, {Asinh, "areaSine"}, {Acosh, "areaCosine"}, {Atanh, "areaTangent"},
      {Atan, "arcTangent"},   {Pow, "realPower"},  {Sqrt, "exactRoot"},   {Div, "exactQuotient"}};
  if (exact.contains(opcode)) return concat(exact.at(opcode), '(', x[0], ')');
  if (opcode == IsNan) return callFunction(shader, "isNan", x);
  if (opcode == Remainder) return callFunction(shader, "realRemainder", x, glslType(type));
  if (opcode == Min || opcode == Max)
    return callFunction(shader, opcode == Min ? "least" : "most", x, glslType(type));
  if (type == ElementType::Float64) {
    if (opcode == Sqrt) return concat("sqrt(", x[0], ')');
    // A target with no 64-bit integers has no float64 either, and is about to refuse the kernel.
    if (opcode == Div && shader.pairsWords()) return join(x, " / ");
    static const std::map<Opcode, const char*> wide{
        {Div, "wideQuotient"}, {Exp, "wideExp"},  {Log, "wideLog"},    {Pow, "widePower"},
        {Tanh, "wideTanh"},    {Sin, "wideSine"}, {Cos, "wideCosine"}, {Expm1, "wideExpm1"},
        {Log1p, "wideLog1p"},  {Erf, "wideErf"}};
    if (wide.contains(opcode)) return callFunction(shader, wide.at(opcode), x, "double");
    throw InputError("it needs a function that kiln does not have in float64; cast the data to float32");
  }
  return callFunction(shader, own.at(opcode), x, "float");
}

Strings withFormat(const std::string& argument, ElementType type) {
  const auto [sign, fractionBits, bias, largest, overflow, nan] = ShortReal::of(type);
  return {argument, join(Integers{sign, fractionBits, bias, largest, overflow, nan})};
}

std::string truthText(Opcode opcode, const Strings& x) {
  if (opcode == Not) return '!' + x[0];
  return concat(x[0], opcode == Xor ? " != " : opcode == And || opcode == Min ? " && " : " || ", x[1]);
}

std::string integerText(Shader& shader, Opcode opcode, ElementType type, const Strings& x) {
  switch (opcode) {
    case Abs: return isSignedInteger(type) ? concat("abs(", x[0], ')') : x[0];
    case Not: return '~' + x[0];
    case And: return concat(x[0], " & ", x[1]);
    case Or: return concat(x[0], " | ", x[1]);
    case Xor: return concat(x[0], " ^ ", x[1]);
    case Min: return concat("min(", join(x), ')');
    case Max: return concat("max(", join(x), ')');
    case Remainder: return concat(x[0], " - ", x[0], " / ", x[1], " * ", x[1]);  // % is undefined below zero
    case Pow: return callFunction(shader, "integerPower", x, glslType(type));
    default:
      return selectText(concat(x[1], " < ", 8 * byteSize(type), 'u'),
                        concat(x[0], opcode == ShiftLeft ? " << " : " >> ", x[1]),
                        literalText(shader, type, {}));
  }
}

}  // namespace

std::string glslType(ElementType type) {
  if (type == ElementType::Bool) return "bool";
  const bool wide = byteSize(type) == 8;
  if (isReal(type)) return wide ? "double" : "float";
  return concat(isSignedInteger(type) ? "int" : "uint", wide ? "64_t" : "");
}

std::string literalText(const Shader& shader, ElementType type, Scalar value) {
  if (isWordPair(shader, type)) return pairLiteralText(value);
  const bool wide = byteSize(type) == 8;
  const auto bits = static_cast<uint64_t>(value.integer());
  const auto low = static_cast<uint32_t>(bits);
  if (type == ElementType::Bool) return bits != 0 ? "true" : "false";
  if (isUnsignedInteger(type)) return wide ? concat(bits, "ul") : concat(low, 'u');
  if (!isReal(type)) {
    const int64_t number = wide ? value.integer() : static_cast<int32_t>(low);
    // The lowest value has no literal, because its negation overflows.
    if (number == lowestScalar(wide ? type : ElementType::Int32).integer()) {
      return wide ? concat("int64_t(", bits, "ul)") : concat("int(", low, "u)");
    }
    return concat(number < 0 ? "(" : "", number, wide ? "l" : "", number < 0 ? ")" : "");
  }
  if (wide) return concat("packDouble2x32(uvec2(", low, "u, ", bits >> 32U, "u))");
  const auto real = static_cast<float>(value.real());
  if (!std::isnormal(real) && real != 0)
    return concat("uintBitsToFloat(", std::bit_cast<uint32_t>(real), "u)");
  std::string text = toString(real);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return std::signbit(real) ? '(' + text + ')' : text;
}

std::string encodeText(Shader& shader, const std::string& value, ElementType type) {
  if (type == ElementType::Float8e8m0) return concat("(floatBitsToUint(", value, ") >> 23 & 0xffu)");
  return callFunction(shader, "encodeByteReal", withFormat(value, type));
}

std::string decodeText(Shader& shader, const std::string& code, ElementType type) {
  if (type == ElementType::Float8e8m0) return callFunction(shader, "decodeExponent", {code});
  return callFunction(shader, "decodeByteReal", withFormat(code, type));
}

std::string castText(Shader& shader, const std::string& value, ElementType from, ElementType to) {
  if (to == ElementType::Bool) return concat(value, " != ", literalText(shader, from, {}));
  if (isWordPair(shader, to)) return toPairText(shader, value, from);
  if (isWordPair(shader, from)) {
    return castText(shader, fromPairText(shader, value, from, to),
                    isReal(to) ? ElementType::Float32 : ElementType::Uint32, to);
  }
  // A negative real is undefined as a uint, but wraps properly by way of int.
  const bool viaInt = isReal(from) && isUnsignedInteger(to) && byteSize(to) < 4;
  const std::string converted = concat(glslType(to), viaInt ? "(int(" : "(", value, viaInt ? "))" : ")");
  if (to == ElementType::Float16) return callFunction(shader, "roundToFloat16", {converted});
  if (to == ElementType::Bfloat16) return callFunction(shader, "roundToBfloat16", {converted});
  if (isByteReal(to)) return decodeText(shader, encodeText(shader, converted, to), to);
  return wrapped(converted, to);
}

std::string bitcastText(Shader& shader, const std::string& value, ElementType to) {
  if (isByteReal(to)) return decodeText(shader, value, to);
  if (to == ElementType::Float16) return concat("unpackHalf2x16(", value, ").x");
  if (to == ElementType::Bfloat16) return concat("uintBitsToFloat(", value, " << 16)");
  const bool wide = byteSize(to) == 8;
  if (isReal(to)) return concat(wide ? "uint64BitsToDouble(" : "uintBitsToFloat(", value, ')');
  return concat(wide ? "doubleBitsToUint64(" : "floatBitsToUint(", value, ')');
}

std::string operationText(Shader& shader, Opcode opcode, ElementType type, const Strings& operands) {
  static const std::map<Opcode, const char*> comparisons{{Equal, " == "}, {Less, " < "}, {LessEqual, " <= "}};
  static const std::map<Opcode, const char*> arithmetic{
      {Add, " + "}, {Sub, " - "}, {Mul, " * "}, {Div, " / "}};
  if (isWordPair(shader, type)) return pairOperationText(shader, opcode, type, operands);
  if (comparisons.contains(opcode)) return join(operands, comparisons.at(opcode));
  if (opcode == Div && isReal(type)) return realText(shader, opcode, type, operands);
  if (arithmetic.contains(opcode)) return wrapped(join(operands, arithmetic.at(opcode)), type);
  if (opcode == Neg) return wrapped('-' + operands[0], type);
  if (isReal(type)) return realText(shader, opcode, type, operands);
  if (type == ElementType::Bool) return truthText(opcode, operands);
  return wrapped(integerText(shader, opcode, type, operands), type);
}

// No grid is deeper than one workgroup, so gl_WorkGroupID.z is always 0.
std::string opaqueText(Shader& shader, const std::string& value, ElementType type) {
  return shader.bind(glslType(type),
                     type == ElementType::Float64
                         ? concat("packDouble2x32(unpackDouble2x32(", value, ") | gl_WorkGroupID.z)")
                         : concat("uintBitsToFloat(floatBitsToUint(", value, ") | gl_WorkGroupID.z)"));
}

std::string selectText(const std::string& condition, const std::string& whenTrue,
                       const std::string& whenFalse) {
  return concat("mix(", whenFalse, ", ", whenTrue, ", ", condition, ')');
}

}  // namespace kiln::vulkan
