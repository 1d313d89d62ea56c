#include "lib/expr/float_sizes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kiln/support/error.h"
#include "lib/expr/named_sizes.h"

namespace kiln {
namespace {

constexpr Range anyFloat{INT32_MIN, INT32_MAX};
constexpr Range anyInteger{INT64_MIN, INT64_MAX};
constexpr Range truth{0, 1};

int64_t truncated(float value) {
  if (std::isnan(value)) return 0;
  if (std::abs(value) >= 0x1p63F) return value < 0 ? INT64_MIN : INT64_MAX;
  return static_cast<int64_t>(value);
}

struct Operation {
  std::string_view name;
  size_t operandCount;
  Range range;
  /// Null for the one operation whose operand is an integer.
  int64_t (*apply)(float, float);
};

constexpr std::array<Operation, 14> operations{{
    {"to_float", 1, anyFloat, nullptr},
    {"to_integer", 1, anyInteger, [](float x, float) { return truncated(x); }},
    {"float_floor", 1, anyFloat, [](float x, float) { return bitsOfFloat(std::floor(x)); }},
    {"float_ceil", 1, anyFloat, [](float x, float) { return bitsOfFloat(std::ceil(x)); }},
    {"float_round", 1, anyFloat, [](float x, float) { return bitsOfFloat(std::nearbyint(x)); }},
    {"float_sqrt", 1, anyFloat, [](float x, float) { return bitsOfFloat(std::sqrt(x)); }},
    {"float_add", 2, anyFloat, [](float x, float y) { return bitsOfFloat(x + y); }},
    {"float_sub", 2, anyFloat, [](float x, float y) { return bitsOfFloat(x - y); }},
    {"float_mul", 2, anyFloat, [](float x, float y) { return bitsOfFloat(x * y); }},
    {"float_div", 2, anyFloat, [](float x, float y) { return bitsOfFloat(x / y); }},
    {"float_min", 2, anyFloat, [](float x, float y) { return bitsOfFloat(std::isnan(y) || y < x ? y : x); }},
    {"float_max", 2, anyFloat, [](float x, float y) { return bitsOfFloat(std::isnan(y) || y > x ? y : x); }},
    {"float_less", 2, truth, [](float x, float y) -> int64_t { return x < y ? 1 : 0; }},
    {"float_less_equal", 2, truth, [](float x, float y) -> int64_t { return x <= y ? 1 : 0; }},
}};

const Operation& operationNamed(std::string_view name) {
  const auto found = std::ranges::find(operations, name, &Operation::name);
  if (found == operations.end()) throw InputError("an expression uses the unknown operation ", quote(name));
  return *found;
}

int64_t applyToBits(const Operation& operation, int64_t left, int64_t right) {
  return operation.apply ? operation.apply(floatOfBits(left), floatOfBits(right))
                         : bitsOfFloat(static_cast<float>(left));
}

/// Floats from 0 to infinity are ordered as their bits are.
bool isOrdered(Range bits) { return bits.low >= 0 && bits.high <= bitsOfFloat(INFINITY); }

/// Every operation is monotonic in each operand from 0 upwards, so its extremes are at the corners.
Range rangeOf(const Operation& operation, Range left, Range right) {
  if (operation.apply && (!isOrdered(left) || !isOrdered(right))) return operation.range;
  const auto [low, high] = std::minmax(
      {applyToBits(operation, left.low, right.low), applyToBits(operation, left.low, right.high),
       applyToBits(operation, left.high, right.low), applyToBits(operation, left.high, right.high)});
  const bool givesFloat = operation.range.high == anyFloat.high;
  return givesFloat && !isOrdered({low, high}) ? operation.range : Range{low, high};
}

}  // namespace

int64_t bitsOfFloat(float value) { return std::bit_cast<int32_t>(value); }
float floatOfBits(int64_t bits) { return std::bit_cast<float>(static_cast<int32_t>(bits)); }

Expr floatOperation(std::string_view name, std::vector<Expr> operands) {
  const Operation& operation = operationNamed(name);
  if (operands.size() != operation.operandCount)
    throw InputError("the operation ", quote(name), " is given ", operands.size(), " operands");
  if (isStatic(operands))
    return applyToBits(operation, operands.front().constant(), operands.back().constant());
  const Range range = rangeOf(operation, operands.front().range(), operands.back().range());
  return namedIfLong(Atom::make(Atom::Kind::Float, std::string(name), std::move(operands), range));
}

int64_t applyFloatOperation(std::string_view name, int64_t left, int64_t right) {
  return applyToBits(operationNamed(name), left, right);
}

}  // namespace kiln
