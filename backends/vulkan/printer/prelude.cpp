// The functions for indices and for the types that GLSL lacks.
#include "backends/vulkan/printer/prelude.h"

#include <algorithm>
#include <array>

namespace kiln::vulkan {
namespace {

constexpr auto functions = std::to_array<PreludeFunction>({
    {"floorDiv", R"(int floorDiv(int a, int b) {
  int q = a / b;
  return q - int(q * b != a && (a < 0) != (b < 0));
})"},
    {"floorMod", "int floorMod(int a, int b) { return a - floorDiv(a, b) * b; }"},
    {"quotientBy", R"(int quotientBy(int a, int b, int multiplier) {
  uint q, low;
  umulExtended(2u * uint(a), uint(multiplier), q, low);
  return int(q) + int(a - int(q) * b >= b);
})"},
    {"allLanes", R"(u64vec4 allLanes(uint x) {
  return u64vec4(packUint2x32(uvec2(subgroupBroadcast(x, 0u), subgroupBroadcast(x, 1u))),
                 packUint2x32(uvec2(subgroupBroadcast(x, 2u), subgroupBroadcast(x, 3u))),
                 packUint2x32(uvec2(subgroupBroadcast(x, 4u), subgroupBroadcast(x, 5u))),
                 packUint2x32(uvec2(subgroupBroadcast(x, 6u), subgroupBroadcast(x, 7u))));
})"},
    // Vulkan leaves the rounding of its own conversions open; ONNX rounds to nearest even.
    {"roundToFloat16", R"(float roundToFloat16(float x) {
  float a = abs(x);
  uint bits = floatBitsToUint(a);
  float rounded = uintBitsToFloat((bits + 0xfffu + ((bits >> 13) & 1u)) & ~0x1fffu);
  rounded = mix(rounded, roundEven(a * 16777216.0) * (1.0 / 16777216.0), a < 1.0 / 16384.0);
  return mix(withSign(mix(rounded, uintBitsToFloat(0x7f800000u), a >= 65520.0), x), x, isNan(x));
})"},
    // Of a value that has been rounded. packHalf2x16 may make infinity NaN, and flush small numbers.
    {"float16Bits", R"(uint float16Bits(float x) {
  uint bits = floatBitsToUint(x), magnitude = bits & 0x7fffffffu;
  uint code = mix((magnitude >> 13) - 0x1c000u, uint(min(abs(x), 1.0) * 16777216.0), magnitude < 0x38800000u);
  code = mix(code, mix(0x7c00u, 0x7e00u, magnitude > 0x7f800000u), magnitude >= 0x47800000u);
  return code | (bits >> 16 & 0x8000u);
})"},
    {"roundToBfloat16", R"(float roundToBfloat16(float x) {
  uint bits = floatBitsToUint(x);
  return uintBitsToFloat(mix((bits + 0x7fffu + ((bits >> 16) & 1u)) & 0xffff0000u, 0x7fc00000u, isNan(x)));
})"},
    // These two follow ShortReal, whose members are their last arguments.
    {"encodeByteReal",
     R"(uint encodeByteReal(float x, int top, int fractionBits, int bias, int largest, int overflow, int nan) {
  int bits = floatBitsToInt(x), magnitude = min(bits & 0x7fffffff, 0x4f000000);
  int exponent = max((magnitude >> 23) - 127, 1 - bias);
  float steps = roundEven(intBitsToFloat(magnitude) * intBitsToFloat((127 + fractionBits - exponent) << 23));
  int code = ((exponent + bias - 1) << fractionBits) + int(steps);
  code = mix(mix(code, overflow, code > largest), nan, isNan(x));
  return uint(mix(code, code | top, bits < 0 && (code != 0 || overflow != top)));
})"},
    {"decodeByteReal",
     R"(float decodeByteReal(uint code, int top, int fractionBits, int bias, int largest, int overflow, int nan) {
  int one = 1 << fractionBits, rest = int(code) & (top - 1);
  float scale = intBitsToFloat((127 + max(rest >> fractionBits, 1) - bias - fractionBits) << 23);
  int bits = floatBitsToInt(float(mix(one + (rest & (one - 1)), rest, rest < one)) * scale);
  int special = mix(0x7fc00000, 0x7f800000, rest == overflow && overflow != nan);
  bits = mix(bits, special, rest > largest || (int(code) == top && overflow == top));
  return intBitsToFloat(bits | int((int(code) & top) != 0) << 31);
})"},
    {"decodeExponent", R"(float decodeExponent(uint code) {
  return uintBitsToFloat(code << 23 | mix(0u, 0x400000u, code == 0u || code == 0xffu));
})"},
    // The rest are for 64-bit integers that are held as pairs of words.
    {"intToPair", "uvec2 intToPair(int x) { return uvec2(x, x >> 31); }"},
    {"pairLess", "bool pairLess(uvec2 a, uvec2 b) { return mix(a.y < b.y, a.x < b.x, a.y == b.y); }"},
    {"signedPairLess",
     "bool signedPairLess(uvec2 a, uvec2 b) { return mix(int(a.y) < int(b.y), a.x < b.x, a.y == b.y); }"},
    {"pairAdd", "uvec2 pairAdd(uvec2 a, uvec2 b) { return a + b + uvec2(0u, a.x + b.x < a.x); }"},
    {"pairSubtract", "uvec2 pairSubtract(uvec2 a, uvec2 b) { return a - b - uvec2(0u, a.x < b.x); }"},
    {"pairNegate", "uvec2 pairNegate(uvec2 a) { return pairSubtract(uvec2(0u), a); }"},
    {"pairMagnitude", "uvec2 pairMagnitude(uvec2 a) { return mix(a, pairNegate(a), int(a.y) < 0); }"},
    {"pairMultiply", R"(uvec2 pairMultiply(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
})"},
    {"pairShiftLeft", R"(uvec2 pairShiftLeft(uvec2 a, uvec2 count) {
  uint n = count.x & 31u;
  uvec2 near = uvec2(a.x << n, a.y << n | a.x >> 1 >> (31u - n));
  return mix(mix(near, uvec2(0u, near.x), count.x > 31u), uvec2(0u), count.x > 63u || count.y != 0u);
})"},
    {"pairShiftRight", R"(uvec2 pairShiftRight(uvec2 a, uvec2 count) {
  uint n = count.x & 31u;
  uvec2 near = uvec2(a.x >> n | a.y << 1 << (31u - n), a.y >> n);
  return mix(mix(near, uvec2(near.y, 0u), count.x > 31u), uvec2(0u), count.x > 63u || count.y != 0u);
})"},
    {"pairDivide", R"(uvec2 pairDivide(uvec2 a, uvec2 b) {
  if ((a.y | b.y) == 0u) return uvec2(a.x / max(b.x, 1u), 0u);
  uvec2 rest = uvec2(0u);
  for (int i = 0; i < 64; ++i) {
    rest = pairAdd(rest, rest) | uvec2(a.y >> 31, 0u);
    bool fits = !pairLess(rest, b);
    a = pairAdd(a, a) | uvec2(fits, 0u);
    rest = mix(rest, pairSubtract(rest, b), fits);
  }
  return a;
})"},
    {"signedPairDivide", R"(uvec2 signedPairDivide(uvec2 a, uvec2 b) {
  uvec2 quotient = pairDivide(pairMagnitude(a), pairMagnitude(b));
  return mix(quotient, pairNegate(quotient), int(a.y ^ b.y) < 0);
})"},
    {"pairPower", R"(uvec2 pairPower(uvec2 base, uvec2 exponent) {
  uvec2 result = uvec2(1u, 0u);
  for (; exponent != uvec2(0u); exponent = pairShiftRight(exponent, uvec2(1u, 0u)), base = pairMultiply(base, base))
    result = mix(result, pairMultiply(result, base), (exponent.x & 1u) != 0u);
  return result;
})"},
    {"signedPairPower", R"(uvec2 signedPairPower(uvec2 base, uvec2 exponent) {
  bool vanishes = int(exponent.y) < 0 && pairMagnitude(base) != uvec2(1u, 0u);
  return mix(pairPower(base, pairMagnitude(exponent)), uvec2(0u), vanishes);
})"},
    // The leading 31 bits are converted, with the last of them set if any lower one is, so it rounds once.
    {"pairToReal", R"(float pairToReal(uvec2 a) {
  uvec2 count = uvec2(max(mix(findMSB(a.y) + 32, findMSB(a.x), a.y == 0u) - 30, 0), 0u);
  uvec2 leading = pairShiftRight(a, count);
  return float(int(leading.x) | int(pairShiftLeft(leading, count) != a)) * uintBitsToFloat((127u + count.x) << 23);
})"},
    {"signedPairToReal",
     "float signedPairToReal(uvec2 a) { return pairToReal(pairMagnitude(a)) * mix(1.0, -1.0, int(a.y) < 0); "
     "}"},
    {"realToPair", R"(uvec2 realToPair(float x) {
  uint bits = floatBitsToUint(x);
  int exponent = int(bits >> 23 & 0xffu) - 150;
  uvec2 digits = uvec2(bits & 0x7fffffu | 0x800000u, 0u), count = uvec2(abs(exponent), 0u);
  uvec2 whole = mix(pairShiftLeft(digits, count), pairShiftRight(digits, count), exponent < 0);
  return mix(whole, pairNegate(whole), x < 0.0);
})"},
});

}  // namespace

std::string_view preludeSource(std::string_view name) {
  for (const auto table : {std::span<const PreludeFunction>(functions), mathsFunctions()}) {
    const auto found = std::ranges::find(table, name, &PreludeFunction::name);
    if (found != table.end()) return found->source;
  }
  return {};
}

}  // namespace kiln::vulkan
