#include "kiln/kernel/scalar_arithmetic.h"

#include <cmath>

#include "kiln/support/error.h"

namespace kiln {
namespace {

using enum Opcode;

double applyToReals(Opcode opcode, double x, double y) {
  switch (opcode) {
    case Neg: return -x;
    case Abs: return std::abs(x);
    case Floor: return std::floor(x);
    case Ceil: return std::ceil(x);
    case Round: return std::nearbyint(x);
    case Sqrt: return std::sqrt(x);
    case Exp: return std::exp(x);
    case Expm1: return std::expm1(x);
    case Log: return std::log(x);
    case Log1p: return std::log1p(x);
    case Erf: return std::erf(x);
    case Sin: return std::sin(x);
    case Cos: return std::cos(x);
    case Tan: return std::tan(x);
    case Asin: return std::asin(x);
    case Acos: return std::acos(x);
    case Atan: return std::atan(x);
    case Sinh: return std::sinh(x);
    case Cosh: return std::cosh(x);
    case Tanh: return std::tanh(x);
    case Asinh: return std::asinh(x);
    case Acosh: return std::acosh(x);
    case Atanh: return std::atanh(x);
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div: return x / y;
    case Remainder: return std::fmod(x, y);
    case Pow: return std::pow(x, y);
    case Min: return x < y || std::isnan(x) ? x : y;
    case Max: return x > y || std::isnan(x) ? x : y;
    default: throw InternalError("opcode ", static_cast<int>(opcode), " has no meaning for floats");
  }
}

bool isLess(bool isSigned, uint64_t x, uint64_t y) {
  return isSigned ? static_cast<int64_t>(x) < static_cast<int64_t>(y) : x < y;
}

uint64_t divide(bool isSigned, uint64_t x, uint64_t y) {
  if (y == 0) return 0;
  if (!isSigned) return x / y;
  return static_cast<int64_t>(y) == -1 ? -x : static_cast<int64_t>(x) / static_cast<int64_t>(y);
}

uint64_t power(bool isSigned, uint64_t base, uint64_t exponent) {
  if (isLess(isSigned, exponent, 0) && base != 1 && base + 1 != 0) return 0;
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return result;
}

// Unsigned, because overflow must wrap as it does on the device.
uint64_t applyToIntegers(Opcode opcode, ElementType type, uint64_t x, uint64_t y) {
  const bool isSigned = isSignedInteger(type);
  switch (opcode) {
    case Neg: return -x;
    case Abs: return isLess(isSigned, x, 0) ? -x : x;
    case Not: return type == ElementType::Bool ? x ^ 1U : ~x;
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div: return divide(isSigned, x, y);
    case Remainder: return x - divide(isSigned, x, y) * y;
    case Pow: return power(isSigned, x, y);
    case Min: return isLess(isSigned, x, y) ? x : y;
    case Max: return isLess(isSigned, x, y) ? y : x;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case ShiftLeft: return y < 64 ? x << y : 0;
    case ShiftRight: return y < 64 ? x >> y : 0;
    default: throw InternalError("opcode ", static_cast<int>(opcode), " has no meaning for integers");
  }
}

}  // namespace

Scalar applyToScalars(Opcode opcode, ElementType type, Scalar left, Scalar right) {
  const bool real = isReal(type);
  if (opcode == IsNan) return Scalar::ofInteger(std::isnan(left.real()) ? 1 : 0);
  if (opcode >= Equal) {
    const bool same = real ? left.real() == right.real() : left.integer() == right.integer();
    const bool below =
        real ? left.real() < right.real() : isLess(isSignedInteger(type), left.integer(), right.integer());
    return Scalar::ofInteger((opcode != Less && same) || (opcode != Equal && below) ? 1 : 0);
  }
  if (real) return narrowScalar(type, Scalar::ofReal(applyToReals(opcode, left.real(), right.real())));
  const uint64_t bits = applyToIntegers(opcode, type, left.integer(), right.integer());
  return narrowScalar(type, Scalar::ofInteger(static_cast<int64_t>(bits)));
}

}  // namespace kiln
