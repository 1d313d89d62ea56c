// Range. Its length is ceil((limit - start) / step): exact for integers, and in float64 for floats, as in
// onnxruntime and NumPy. It must be the same whether the operands are constants or data.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum ElementType;
using enum Opcode;

/// Any count from this on is an error.
constexpr double tooLong = Expr::largestSize;

/// ceil(span / step), for uint64 operands that are not 0.
Value stepsIn(const Value& span, const Value& step) {
  return (span - 1) / apply(Max, step, number(Uint64, 1)) + 1;
}

// The differences are taken in uint64, which holds the distance between any two int64.
Value integerCount(const Value& start, const Value& limit, const Value& step) {
  const auto wide = [](const Value& value) { return cast(cast(value, Int64), Uint64); };
  const Value span = wide(limit) - wide(start);
  const Value falls = less(step, 0);
  return stepsIn(select(falls, 0 - span, span), select(falls, 0 - wide(step), wide(step)));
}

/// The magnitude of a float32 is digits * 2^exponent, up to a constant factor.
struct FloatParts {
  explicit FloatParts(const Value& value) {
    const Value bits = bitcast(value, Uint32);
    const Value field = apply(And, bits / 0x800000, number(Uint32, 0xff));
    const Value fraction = apply(And, bits, number(Uint32, 0x7fffff));
    digits = cast(where(equal(field, 0), fraction, fraction + 0x800000), Uint64);
    exponent = cast(where(equal(field, 0), 1, field), Int32);
    isNegative = less(0x7fffffff, bits);
  }

  Value digits;
  Value exponent;
  Value isNegative;
};

Value shifted(Opcode direction, const Value& digits, const Value& count) {
  return apply(direction, digits, cast(count, Uint64));
}

// Not every device has float64, or divides exactly, so this works in fixed point. The larger bound gets 29
// more bits, which makes the 53 of a float64.
Value floatCount(const FloatParts& start, const FloatParts& limit, const FloatParts& step) {
  const Value top = apply(Max, start.exponent, limit.exponent);
  const auto fixed = [&](const FloatParts& bound) {
    const Value magnitude = (shifted(ShiftRight, bound.digits * 0x1p30, top - bound.exponent) + 1) / 2;
    return select(apply(Xor, bound.isNegative, step.isNegative), 0 - magnitude, magnitude);
  };
  const Value span = fixed(limit) - fixed(start);
  const Value scale = step.exponent - top + 29;
  const Value growth = clip(-scale, 0, 63);
  const Value grown = shifted(ShiftLeft, span, growth);
  return where(equal(shifted(ShiftRight, grown, growth), span),
               stepsIn(grown, shifted(ShiftLeft, step.digits, clip(scale, 0, 38))), tooLong);
}

Expr lengthFromData(OpBuilder& op) {
  const Value start = scalarInput(op, 0);
  const Value limit = scalarInput(op, 1);
  const Value step = scalarInput(op, 2);
  const Stage& length = op.compute(Int32, {}, [&](const Indices&) {
    const Value count = step.type() == Float64 ? apply(Ceil, (limit - start) / step)
                        : step.type() == Float32
                            ? floatCount(FloatParts(start), FloatParts(limit), FloatParts(step))
                            : integerCount(start, limit, step);
    const Value isEmpty = select(less(step, 0), lessEqual(start, limit), lessEqual(limit, start));
    Value isValid = negated(equal(step, 0));
    if (isReal(step.type())) {
      constexpr double infinity = std::numeric_limits<double>::infinity();
      const Value isFinite = both(less(abs(start), infinity), less(abs(limit), infinity));
      isValid = both(less(0, abs(step)), either(isEmpty, isFinite));
    }
    return cast(where(isValid, where(isEmpty, 0, where(less(count, tooLong), count, tooLong)), tooLong),
                Int32);
  });
  Expr size = op.readBack(length)[0];
  op.require(Expr::largestSize - 1 - size,
             "its step must not be 0, its bounds must be finite, and it must have under 2^31 elements");
  return size;
}

Expr lengthOf(OpBuilder& op) {
  const auto facts = [&](size_t index) -> const Facts& { return op.op().input(index)->facts(); };
  if (!facts(2).value) return lengthFromData(op);
  const double step = op.constant(2).realAt(0);
  if (step == 0) throw InputError("its step is 0");
  if (isReal(facts(2).type)) {
    if (!facts(0).value || !facts(1).value) return lengthFromData(op);
    const double length = std::ceil((op.constant(1).realAt(0) - op.constant(0).realAt(0)) / step);
    if (std::isnan(length) || length > tooLong) throw InputError("its length would be ", length);
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  // Reading a bound from data as a size clamps it to 32 bits. That is harmless only when counting up from 0,
  // and there it lets the length be the same size as other dimensions that come from this limit.
  const auto isSize = [&](size_t index) {
    return facts(index).elements || (facts(index).value && std::abs(facts(index).value->realAt(0)) < 0x1p60);
  };
  const bool countsUp = step == 1 && isFilledWith(op.op().input(0), 0);
  if (!isSize(0) || !isSize(2) || !(isSize(1) || countsUp)) return lengthFromData(op);
  const int64_t sign = step > 0 ? 1 : -1;
  return max(ceilDiv((op.sizes(1).at(0) - op.sizes(0).at(0)) * sign, op.sizes(2).at(0) * sign), 0);
}

void range(OpBuilder& op) {
  const Value start = scalarInput(op, 0);
  const Value step = scalarInput(op, 2);
  scalarInput(op, 1);
  const ElementType type = op.input(0).type;
  // Floats of 16 bits are computed in float32, which is at least what stash_type asks for by default.
  const bool stashesDoubles =
      type != arithmeticType(type) && typeAttribute(op, "stash_type", Float32) == Float64;
  const ElementType wide = stashesDoubles ? Float64 : start.type();
  op.output(type, {lengthOf(op)}, [&](const Indices& at) {
    return cast(cast(start, wide) + countAs(wide, at[0]) * cast(step, wide), type);
  });
}

}  // namespace

void registerRanges() {
  registerOp("Range", range);
  registerProperties({"Range"}, {AmplifiesErrors});
}

}  // namespace kiln::ops
