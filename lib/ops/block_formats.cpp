// DequantizePacked, which decodes the block formats of GGUF files. Each format is a function from a block of
// bytes and a position in the block to a float32.
#include <ranges>

#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

using enum ElementType;
using enum Opcode;

Value real(const Value& integer) { return cast(integer, Float32); }

Value bitsOf(const Value& word, const Expr& first, int count) {
  return apply(And, apply(ShiftRight, word, countAs(Uint32, first)), number(Uint32, (1 << count) - 1));
}

/// The magnitude of a short float, from integers alone, since a device may flush its subnormal numbers.
Value magnitudeOf(const Value& exponent, const Value& fraction, int fractionBits, int bias) {
  const Value isNormal = less(0, exponent);
  const Value unit =
      bitcast((where(isNormal, exponent, 1) + (127 - bias - fractionBits)) * 0x800000, Float32);
  return real(where(isNormal, fraction + (1 << fractionBits), fraction)) * unit;
}

class Block {
 public:
  Block(OpBuilder& op, Expr start) : op_(op), start_(std::move(start)) {}

  Value byte(const Expr& offset) const { return cast(op_.input(0)({start_ + offset}), Uint32); }
  Value signedByte(const Expr& offset) const { return real(cast(byte(offset), Int8)); }
  Value twoBytes(int64_t offset) const { return byte(offset) + byte(offset + 1) * 256; }
  Value single(int64_t offset) const {
    return bitcast(twoBytes(offset) + twoBytes(offset + 2) * 65536, Float32);
  }

  Value half(int64_t offset) const {
    const Value code = twoBytes(offset);
    const Value exponent = bitsOf(code, 10, 5);
    const Value fraction = bitsOf(code, 0, 10);
    const Value magnitude = where(equal(exponent, 31), bitcast(fraction * 8192 + 0x7f800000, Float32),
                                  magnitudeOf(exponent, fraction, 10, 15));
    return where(less(code, 0x8000), magnitude, -magnitude);
  }

  /// Field `index` of an array of `bits`-wide fields that starts at `offset`. The array is cut into runs of
  /// `run` bytes, and fields fill the lowest bits of every byte of a run before they take the next bits.
  Value field(int64_t offset, int bits, int64_t run, const Expr& index) const {
    const int64_t perRun = run * 8 / bits;
    return bitsOf(byte(offset + floorDiv(index, perRun) * run + mod(index, run)),
                  floorDiv(mod(index, perRun), run) * bits, bits);
  }

  /// The entry of a codebook of 16.
  Value entry(const std::vector<double>& codebook, const Value& code) const {
    const Stage& table = op_.program().constant(Array::ofReals(Float32, {16}, codebook));
    return loadAtOffset(op_, table, {}, cast(code, Int32));
  }

 private:
  OpBuilder& op_;
  Expr start_;
};

using In = const Block&;
using At = const Expr&;

Value fiveBits(In b, int64_t offset, At i) {
  return b.field(offset + 4, 4, 16, i) + b.field(offset, 1, 1, i) * 16;
}

/// Twice a float4e2m1, with no negative zero.
Value doubledFloat4(In b, const Value& code) {
  return b.entry({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

Value nonLinear(In b, const Value& code) {
  return b.entry({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

Value q2k(In b, At i) {
  const Value both = b.byte(floorDiv(i, 16));
  return b.half(80) * real(bitsOf(both, 0, 4)) * real(b.field(16, 2, 32, i)) -
         b.half(82) * real(bitsOf(both, 4, 4));
}

Value q3k(In b, At i) {
  const Expr group = floorDiv(i, 16);
  const Value scale = real(b.field(96, 4, 8, group) + b.field(104, 2, 4, group) * 16) - 32;
  return b.half(108) * scale * (real(b.field(32, 2, 32, i) + b.field(0, 1, 32, i) * 4) - 4);
}

/// q4_k and q5_k have a 6-bit scale and minimum for each 32 codes. Those of the last four groups have their
/// top bits above those of the first four.
Value withScaleAndMinimum(In b, At i, const Value& code) {
  const Expr group = floorDiv(i, 32);
  const auto sixBits = [&](int64_t which) {
    const Value early = b.byte(4 + 4 * which + mod(group, 4));
    const Value late = bitsOf(b.byte(12 + mod(group, 4)), 4 * which, 4) + bitsOf(early, 6, 2) * 16;
    return real(select(less(asInt32(group), 4), bitsOf(early, 0, 6), late));
  };
  return b.half(0) * sixBits(0) * real(code) - b.half(2) * sixBits(1);
}

Value q6k(In b, At i) {
  return b.half(208) * b.signedByte(192 + floorDiv(i, 16)) *
         (real(b.field(0, 4, 64, i) + b.field(128, 2, 32, i) * 16) - 32);
}

Value iq4xs(In b, At i) {
  const Expr group = floorDiv(i, 32);
  const Value scale = real(b.field(4, 4, 1, group) + b.field(2, 2, 1, group) * 16) - 32;
  return b.half(0) * scale * nonLinear(b, b.field(8, 4, 16, i));
}

/// A byte is a fraction of 256 whose digits in base 3 are codes. The bytes come in runs of 32, 16 and 4.
Value tq1(In b, At i) {
  const auto digit = [&](int64_t offset, int64_t run, At index) {
    const Value power = cast(elementOf({1, 3, 9, 27, 81}, floorDiv(index, run)), Uint32);
    return bitsOf(bitsOf(b.byte(offset + mod(index, run)) * power, 0, 8) * 3, 8, 2);
  };
  const Value code =
      guard({159 - i}, digit(0, 32, i), guard({239 - i}, digit(32, 16, i - 160), digit(48, 4, i - 240)));
  return b.half(52) * (real(code) - 1);
}

/// The scale is 2^(byte - 128). It is applied in two normal factors, as the least scales are subnormal.
Value mxfp4(In b, At i) {
  const Value low = b.byte(0) / 2;
  const auto factor = [](const Value& part) { return bitcast((part + 63) * 0x800000, Float32); };
  return doubledFloat4(b, b.field(1, 4, 16, i)) * factor(low) * factor(b.byte(0) - low);
}

Value nvfp4(In b, At i) {
  const Value code = b.byte(floorDiv(i, 16));
  const Value scale = where(equal(code, 127), 0, magnitudeOf(bitsOf(code, 3, 4), bitsOf(code, 0, 3), 3, 8));
  return scale * doubledFloat4(b, b.field(4, 4, 8, i));
}

struct Format {
  int64_t elements;
  int64_t bytes;
  Value (*decode)(In, At);
};

const std::map<std::string, Format>& formats() {
  static const std::map<std::string, Format> table{
      {"gguf:iq4_nl", {32, 18, [](In b, At i) { return b.half(0) * nonLinear(b, b.field(2, 4, 16, i)); }}},
      {"gguf:iq4_xs", {256, 136, iq4xs}},
      {"gguf:mxfp4", {32, 17, mxfp4}},
      {"gguf:nvfp4", {64, 36, nvfp4}},
      {"gguf:q1_0", {128, 18, [](In b, At i) { return b.half(0) * (real(b.field(2, 1, 1, i) * 2) - 1); }}},
      {"gguf:q2_0", {64, 18, [](In b, At i) { return b.half(0) * (real(b.field(2, 2, 1, i)) - 1); }}},
      {"gguf:q2_k", {256, 84, q2k}},
      {"gguf:q3_k", {256, 110, q3k}},
      {"gguf:q4_0", {32, 18, [](In b, At i) { return b.half(0) * (real(b.field(2, 4, 16, i)) - 8); }}},
      {"gguf:q4_1", {32, 20, [](In b, At i) { return b.half(0) * real(b.field(4, 4, 16, i)) + b.half(2); }}},
      {"gguf:q4_k", {256, 144, [](In b, At i) { return withScaleAndMinimum(b, i, b.field(16, 4, 32, i)); }}},
      {"gguf:q5_0", {32, 22, [](In b, At i) { return b.half(0) * (real(fiveBits(b, 2, i)) - 16); }}},
      {"gguf:q5_1", {32, 24, [](In b, At i) { return b.half(0) * real(fiveBits(b, 4, i)) + b.half(2); }}},
      {"gguf:q5_k",
       {256, 176,
        [](In b, At i) {
          return withScaleAndMinimum(b, i, b.field(48, 4, 32, i) + b.field(16, 1, 32, i) * 16);
        }}},
      {"gguf:q6_k", {256, 210, q6k}},
      {"gguf:q8_0", {32, 34, [](In b, At i) { return b.half(0) * b.signedByte(2 + i); }}},
      {"gguf:q8_1", {32, 36, [](In b, At i) { return b.half(0) * b.signedByte(4 + i); }}},
      {"gguf:q8_k", {256, 292, [](In b, At i) { return b.single(0) * b.signedByte(4 + i); }}},
      {"gguf:tq1_0", {256, 54, tq1}},
      {"gguf:tq2_0", {256, 66, [](In b, At i) { return b.half(64) * (real(b.field(0, 2, 32, i)) - 1); }}},
  };
  return table;
}

void dequantiseBlocks(OpBuilder& op) {
  const std::string& name = op.attributes().get<std::string>("format");
  if (!formats().contains(name)) {
    const auto names = formats() | std::views::keys;
    throw InputError("its format ", quote(name), " is not supported; quantise the model to one of ",
                     join(Strings(names.begin(), names.end())));
  }
  const Format& format = formats().at(name);
  const Integers& dimensions = op.attributes().get<Integers>("shape");
  if (dimensions.empty() || dimensions.back() % format.elements != 0) {
    throw InputError("its shape ", dimensions, " must end in a multiple of ", format.elements,
                     ", the size of a block");
  }
  const Stage& x = requireShape(op, 0, {countElements(dimensions) / format.elements * format.bytes});
  const ElementType type = typeAttribute(op, "output_dtype", Float32);
  if (x.type != Uint8 || !isReal(type))
    throw InputError("it must turn uint8 into floats, not ", x.type, " into ", type);
  const Shape shape = toShape(dimensions);
  op.output(type, shape, [&](const Indices& at) {
    const Expr offset = flatten(at, shape);
    return cast(format.decode(Block(op, floorDiv(offset, format.elements) * format.bytes),
                              mod(offset, format.elements)),
                type);
  });
}

}  // namespace

void registerBlockFormats() { registerOp("DequantizePacked", dequantiseBlocks); }

}  // namespace kiln::ops
