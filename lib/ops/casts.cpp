#include "kiln/support/short_real.h"
#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum ElementType;

/// Rounds to a power of two by carrying from the fraction into the exponent.
Value toPowerOfTwo(const OpBuilder& op, const Value& value) {
  const std::string mode = op.attributes().choice("round_mode", {"up", "down", "nearest"});
  const Value bits = apply(Opcode::And, bitcast(cast(value, Float32), Uint32), number(Uint32, 0x7fffffff));
  Value exponent = (bits + (mode == "up" ? 0x7fffff : mode == "nearest" ? 0x400000 : 0)) / 0x800000;
  exponent = clip(exponent, 0, op.attributes().flag("saturate", true) ? 254 : 255);
  return bitcast(where(less(0x7f800000, bits), 255, exponent) * 0x800000, Float32);
}

void castTo(OpBuilder& op, ElementType type) {
  const Stage& x = op.input(0);
  op.setOutput(0, x.type == type ? x : op.compute(type, x.shape, [&](const Indices& at) {
    return converted(op, x(at), type);
  }));
}

ElementType unsignedLike(ElementType type) {
  static const std::map<int, ElementType> types{{2, Uint2},   {4, Uint4},   {8, Uint8},
                                                {16, Uint16}, {32, Uint32}, {64, Uint64}};
  return types.at(bitSize(type));
}

/// A kernel sees a low-precision float only as a float32, so its bits are read by copying memory.
const Stage& reinterpreted(OpBuilder& op, const Stage& x, ElementType type) {
  if (x.type == arithmeticType(x.type) && type == arithmeticType(type)) {
    return op.compute(type, x.shape, [&](const Indices& at) {
      return isReal(type) == isReal(x.type) ? cast(x(at), type) : bitcast(x(at), type);
    });
  }
  const Stage& place = op.program().input(type, x.shape);
  op.program().copy(op.program().pin(x), place);
  return place;
}

void castBits(OpBuilder& op) {
  const Stage& x = op.input(0);
  const ElementType type = elementTypeOfCode(op.attributes().get<int64_t>("to"));
  if (bitSize(type) != bitSize(x.type))
    throw InputError(x.type, " and ", type, " differ in their number of bits; use Cast");
  if (bitSize(type) == 6) throw InputError("ONNX does not define it for ", type, "; use Cast");
  op.setOutput(0, reinterpreted(op, reinterpreted(op, x, unsignedLike(type)), type));
}

}  // namespace

Value converted(const OpBuilder& op, const Value& value, ElementType type) {
  if (type == Float8e8m0) return cast(toPowerOfTwo(op, value), type);
  if (isReal(value.type()) && !isReal(type) && type != Bool && bitSize(type) < 8) {
    // The standard leaves a float that is out of range open, but its tests expect 0.
    const double count = 1 << bitSize(type);
    const double least = isSignedInteger(type) ? -count / 2 : 0;
    return cast(where(both(less(least - 1, value), less(value, least + count)), value, 0), type);
  }
  if (!isReal(type) || byteSize(type) > 1 || !op.attributes().flag("saturate", true))
    return cast(value, type);
  const double largest = ShortReal::of(type).decode(ShortReal::of(type).largest);
  return cast(clip(cast(value, Float32), -largest, largest), type);
}

void registerCasts() {
  registerOp("BitCast", castBits);
  registerOp("Cast",
             [](OpBuilder& op) { castTo(op, elementTypeOfCode(op.attributes().get<int64_t>("to"))); });
  registerOp("CastLike", [](OpBuilder& op) { castTo(op, op.input(1).type); });

  registerProperties({"BitCast"}, {FixedTypes});
  registerProperties({"Cast"}, {CarriesErrors, KeepsSignOfZero});
  for (const char* type : {"Cast", "CastLike"}) {
    registerGradient(type, [](Backward& b) {
      return b.index == 0 ? b.add("Cast", {b.dy}, toType(b.x->type())) : b.filledLike(b.x, 0);
    });
  }
}

}  // namespace kiln::ops
