// The float functions that GLSL lacks, or has with too little precision or another meaning. They choose with
// mix, because a branch is slow on a vector target.
#include <array>

#include "backends/vulkan/printer/prelude.h"

namespace kiln::vulkan {
namespace {

constexpr auto functions = std::to_array<PreludeFunction>({
    // A driver may take GLSL's own tests to be always false.
    {"isNan", R"(bool isNan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
bool isNan(double x) { uvec2 words = unpackDouble2x32(x); return (words.y & 0x7fffffffu | min(words.x, 1u)) > 0x7ff00000u; })"},
    {"isInfinite", R"(bool isInfinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) == 0x7f800000u; }
bool isInfinite(double x) { return unpackDouble2x32(abs(x)) == uvec2(0u, 0x7ff00000u); })"},
    {"least", "T least(T a, T b) { return mix(mix(b, a, a < b), a, isNan(a)); }"},
    {"most", "T most(T a, T b) { return mix(mix(b, a, a > b), a, isNan(a)); }"},
    {"withSign", R"(float withSign(float magnitude, float x) {
  return uintBitsToFloat(floatBitsToUint(magnitude) | (floatBitsToUint(x) & 0x80000000u));
})"},
    // Without AVX-512, lavapipe takes every double above 2^24 to be a whole number.
    {"wideFloor", R"(double wideFloor(double x) {
  int64_t bits = doubleBitsToInt64(x);
  int exponent = (int(bits >> 52) & 0x7ff) - 1023;
  precise double whole = int64BitsToDouble(bits & -1l << mix(max(52 - exponent, 0), 63, exponent < 0));
  return mix(whole, whole - 1.0lf, whole > x);
})"},
    {"wideCeil", "double wideCeil(double x) { return -wideFloor(-x); }"},
    {"wideRound", R"(double wideRound(double x) {
  precise double below = wideFloor(abs(x)), rest = abs(x) - below;
  double whole = below + double(rest > 0.5lf || rest == 0.5lf && (int64_t(below) & 1l) == 1l);
  return int64BitsToDouble(doubleBitsToInt64(whole) | doubleBitsToInt64(x) & 1l << 63);
})"},
    // Vulkan's division and square root may be a few units off in the last place, which Floor or Round
    // makes a whole one. So they only give a first guess at the significand, and an integer remainder
    // corrects it. The remainder is small, so it is right although its terms wrap. Infinity is divided
    // by a sign alone, since the reciprocal of a huge divisor may be flushed to 0.
    {"exactQuotient", R"(float exactQuotient(float a, float b) {
  int x = floatBitsToInt(a), y = floatBitsToInt(b), top = x >> 23 & 0xff, bottom = y >> 23 & 0xff;
  int n = x & 0x7fffff | 0x800000, d = y & 0x7fffff | 0x800000, exponent = top - bottom + 126 - int(n < d);
  n <<= int(n < d);
  float inverse = 1.0 / float(d);
  int q = int(float(n) * inverse * 8388608.0);
  q += int(floor(float((n << 23) - q * d) * inverse));
  q += int(2 * ((n << 23) - q * d) > d);
  bool isNormal = max(max(uint(top - 1), uint(bottom - 1)), uint(exponent)) < 254u;
  float special = a / mix(b, withSign(1.0, b), top > bottom && top == 0xff);
  return mix(special, intBitsToFloat((exponent << 23) + q | (x ^ y) & (1 << 31)), isNormal);
})"},
    {"wideQuotient", R"(double wideQuotient(double a, double b) {
  int64_t x = doubleBitsToInt64(a), y = doubleBitsToInt64(b), one = 1l << 52, n = x & one - 1 | one, d = y & one - 1 | one;
  int top = int(x >> 52) & 0x7ff, bottom = int(y >> 52) & 0x7ff, exponent = top - bottom + 1022 - int(n < d);
  n <<= int(n < d);
  double inverse = 1.0lf / double(d);
  for (int i = 0; i < 2; ++i) inverse += inverse * (1.0lf - double(d) * inverse);
  int64_t q = int64_t(double(n) * inverse * double(one));
  q += int64_t(floor(double((n << 52) - q * d) * inverse));
  q += int64_t(2 * ((n << 52) - q * d) > d);
  bool isNormal = max(max(uint(top - 1), uint(bottom - 1)), uint(exponent)) < 2046u;
  double special = a / mix(b, mix(1.0lf, -1.0lf, y < 0l), top > bottom && top == 0x7ff);
  return mix(special, int64BitsToDouble((int64_t(exponent) << 52) + q | (x ^ y) & (1l << 63)), isNormal);
})"},
    {"exactRoot", R"(float exactRoot(float x) {
  int bits = floatBitsToInt(x), exponent = bits >> 23, n = (bits & 0x7fffff | 0x800000) << (~exponent & 1);
  int q = int(sqrt(float(n) * 8388608.0));
  q += int(floor(float((n << 23) - q * q) / float(2 * q)));
  q += int((n << 23) - q * q > q);
  float special = mix(sqrt(x), uintBitsToFloat(0x7fc00000u), x < 0.0);
  return mix(special, intBitsToFloat((exponent + 125 >> 1 << 23) + q), uint(exponent - 1) < 254u);
})"},
    // 1 + x serves for NaN, which some drivers lose by clamping, and under 2^-13, so that exp(0) is
    // exactly 1.
    {"exponential", R"(float exponential(float x) {
  return mix(exp(x), 1.0 + x, (floatBitsToUint(x) & 0x7fffffffu) - 0x39000000u > 0x7f800000u - 0x39000000u);
})"},
    // Near 0 the series replace formulas that cancel.
    {"expm1", R"(float expm1(float x) {
  float series = x * (1.0 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040))))));
  return mix(exponential(x) - 1.0, series, abs(x) < 0.3);
})"},
    {"logNearOne", R"(float logNearOne(float x) {
  float s = x / (2.0 + x), t = s * s;
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9)))));
})"},
    {"logarithm", R"(float logarithm(float x) {
  float y = mix(log(x), logNearOne(x - 1.0), abs(x - 1.0) < 0.3);
  y = mix(mix(y, uintBitsToFloat(0xff800000u), x == 0.0), uintBitsToFloat(0x7fc00000u), x < 0.0);
  return mix(y, x, floatBitsToUint(x) == 0x7f800000u || isNan(x));
})"},
    {"log1p", "float log1p(float x) { return mix(logarithm(1.0 + x), logNearOne(x), abs(x) < 0.3); }"},
    // The tail is formula 7.1.26 of Abramowitz and Stegun.
    {"erf", R"(float erf(float x) {
  float s = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
  float tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  float series = 1.1283791671 * x * (1.0 + s * (-1.0 / 3 + s * (1.0 / 10 + s * (-1.0 / 42 + s * (1.0 / 216)))));
  return mix(withSign(1.0 - tail * exponential(-s), x), series, s < 0.16);
})"},
    // digits * 2^exponent in quarter turns, modulo 4, with 62 bits after the point. This is Payne and Hanek's
    // reduction: of the bits of 2 / pi, only the 96 that can change those 64 are multiplied.
    {"quarterTurns", R"(uvec2 quarterTurns(uint digits, int exponent) {
  const uint twoOverPi[] = {
    0u, 0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u,
    0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu,
    0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu,
    0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du,
    0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u};
  uint first = uint(exponent + 62) >> 5, shift = uint(exponent + 62) & 31u;
  uvec4 words = uvec4(twoOverPi[first], twoOverPi[first + 1u], twoOverPi[first + 2u], twoOverPi[first + 3u]);
  uvec3 high, low;
  umulExtended(uvec3(digits), words.xyz << shift | words.yzw >> 1 >> (31u - shift), high, low);
  return pairAdd(uvec2(low.y, low.x), uvec2(high.z, high.y));
})"},
    // What is left of those quarter turns beside the nearest whole one, in radians.
    {"restOfTurn", R"(T restOfTurn(uvec2 turns, bool isNegative, out int quadrant) {
  turns = mix(turns, pairNegate(turns), bvec2(isNegative));
  quadrant = int(turns.y + 0x20000000u >> 30);
  int whole = int(turns.y + (turns.x >> 31)) - (quadrant << 30);
  return (T(whole) + T(int(turns.x)) * T(1.0lf / 4294967296.0lf)) * T(1.5707963267948966lf / 1073741824.0lf);
})"},
    // Vulkan's own may be off by 2^-11. The pieces of pi / 2 are so short that their products are exact.
    {"wave", R"(float wave(float x, int quarters) {
  float k = roundEven(x * 0.63661977);
  precise float rest = x - k * 1.5703125 - k * 4.84466552734375e-4 - k * -6.407499313354492e-7 - k * 9.92093579680540e-10;
  float r = rest;
  int quadrant = int(k);
  uint bits = floatBitsToUint(abs(x));
  if (bits > 0x44000000u) {
    r = restOfTurn(quarterTurns(bits & 0x7fffffu | 0x800000u, int(bits >> 23) - 150), x < 0.0, quadrant);
    r = mix(r, uintBitsToFloat(0x7fc00000u), bits >= 0x7f800000u);
  }
  quadrant += quarters;
  float s = r * r;
  float odd = r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880))));
  float even = 1.0 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320))));
  float y = mix(odd, even, (quadrant & 1) != 0);
  return mix(y, -y, (quadrant & 2) != 0);
})"},
    {"sine", "float sine(float x) { return mix(wave(x, 0), x, x == 0.0); }"},
    {"cosine", "float cosine(float x) { return wave(x, 1); }"},
    {"tangent", "float tangent(float x) { return sine(x) / cosine(x); }"},
    // The angle of the point (x, y), where y is not negative. Vulkan's own may be off by 4,096 ULP.
    {"angleOf", R"(float angleOf(float x, float y) {
  bool isSteep = y > abs(x);
  float t = mix(y, abs(x), isSteep) / mix(abs(x), y, isSteep);
  float u = mix(t, (t - 1.0) / (t + 1.0), t > 0.41421356), s = u * u, sum = 0.0;
  for (int i = 17; i > 0; i -= 2) sum = 1.0 / float(i) - s * sum;
  float angle = u * sum + mix(0.0, 0.78539816, t > 0.41421356);
  angle = mix(angle, 1.57079633 - angle, isSteep);
  return mix(angle, 3.14159265 - angle, x < 0.0);
})"},
    {"arcTangent", "float arcTangent(float x) { return withSign(angleOf(1.0, abs(x)), x); }"},
    {"otherSide", R"(float otherSide(float x) {
  precise float square = (1.0 - x) * (1.0 + x);
  return mix(sqrt(square), uintBitsToFloat(0x7fc00000u), square < 0.0);
})"},
    {"arcSine", "float arcSine(float x) { return withSign(angleOf(otherSide(x), abs(x)), x); }"},
    {"arcCosine", "float arcCosine(float x) { return angleOf(x, otherSide(x)); }"},
    {"hyperSine", R"(float hyperSine(float x) {
  float a = abs(x), e = expm1(a);
  return withSign(mix(0.5 * (e + e / (e + 1.0)), exponential(a - 0.69314718), a > 20.0), x);
})"},
    {"hyperCosine",
     "float hyperCosine(float x) { return exponential(x - 0.69314718) + exponential(-x - 0.69314718); }"},
    {"hyperTangent", R"(float hyperTangent(float x) {
  float e = expm1(-2.0 * abs(x));
  return withSign(abs(e) / (e + 2.0), x);
})"},
    {"areaSine", R"(float areaSine(float x) {
  float a = abs(x);
  return withSign(mix(log1p(a + a * a / (1.0 + sqrt(1.0 + a * a))), logarithm(a) + 0.69314718, a > 1e8), x);
})"},
    {"areaCosine", R"(float areaCosine(float x) {
  float a = x - 1.0, y = mix(log1p(a + sqrt(a * (a + 2.0))), logarithm(x) + 0.69314718, x > 1e8);
  return mix(y, uintBitsToFloat(0x7fc00000u), x < 1.0);
})"},
    {"areaTangent", "float areaTangent(float x) { return 0.5 * (log1p(x) - log1p(-x)); }"},
    // Small whole exponents multiply, so that exact results stay exact. Past 15 that is done only for a base
    // with few digits, since other results cannot be exact and the errors would add up.
    {"isProduct", R"(bool isProduct(T x, T y) {
  return y == floor(y) && abs(y) < mix(T(16), T(128), (floatBitsToUint(float(x)) & 0xfffu) == 0u && T(float(x)) == x);
})"},
    {"wholePower", R"(T wholePower(T x, T y) {
  int n = int(min(abs(y), T(128)));
  T product = T(1);
  for (int bit = 1; bit < 128; bit *= 2, x *= x) product *= mix(T(1), x, (n & bit) != 0);
  return product;
})"},
    {"realPower", R"(float realPower(float x, float y) {
  bool whole = y == floor(y);
  float result = exponential(y * logarithm(abs(x)));
  result = mix(mix(result, 1.0, abs(x) == 1.0), uintBitsToFloat(0x7fc00000u), x < 0.0 && !whole && !isInfinite(x));
  result = mix(result, withSign(result, x), whole && 0.5 * y != floor(0.5 * y));
  float product = wholePower(x, y);
  return mix(result, mix(product, exactQuotient(1.0, product), y < 0.0), isProduct(x, y));
})"},
    {"integerPower", R"(T integerPower(T base, T exponent) {
  T result = T(exponent >= T(0) || base == T(1) || base + T(1) == T(0));
  for (; exponent != T(0); exponent /= T(2), base *= base) result *= mix(T(1), base, (exponent & T(1)) != T(0));
  return result;
})"},
    // Long division in binary: every subtraction is exact, which x - y * trunc(x / y) is not.
    {"realRemainder", R"(T realRemainder(T x, T y) {
  if (isNan(x) || isNan(y) || isInfinite(x) || y == T(0)) return T(uintBitsToFloat(0x7fc00000u));
  T rest = abs(x), divisor = abs(y), part = divisor;
  while (part <= rest * T(0.5)) part *= T(2);
  for (; part >= divisor && rest >= divisor; part *= T(0.5)) rest -= mix(T(0), part, rest >= part);
  return mix(rest, -rest, x < T(0));
})"},
    // Vulkan has only arithmetic in float64. Each of these reduces its argument and sums a series.
    {"wideExp", R"(double wideExp(double x) {
  double bounded = clamp(x, -746.0lf, 710.0lf), k = roundEven(bounded * 1.4426950408889634lf), sum = 1.0lf;
  precise double r = bounded - k * 0.6931471803691238lf - k * 1.9082149292705877e-10lf;
  for (int i = 13; i > 0; --i) sum = 1.0lf + sum * r / double(i);
  int first = int(k) / 2;
  precise double y = sum * packDouble2x32(uvec2(0, (1023 + first) << 20)) * packDouble2x32(uvec2(0, (1023 + int(k) - first) << 20));
  return mix(y, x, isNan(x));
})"},
    {"wideLog", R"(double wideLog(double x) {
  uvec2 words = unpackDouble2x32(mix(x, x * 18014398509481984.0lf, x < 1e-300lf));
  int k = int(words.y - 0x3fe6a09eu) >> 20;
  double m = packDouble2x32(uvec2(words.x, words.y - uint(k << 20))), s = (m - 1.0lf) / (m + 1.0lf), sum = 0.0lf;
  for (int i = 21; i > 0; i -= 2) sum = 1.0lf / double(i) + sum * s * s;
  double y = 2.0lf * s * sum + double(k - 54 * int(x < 1e-300lf)) * 0.6931471805599453lf;
  y = mix(mix(y, x, isInfinite(x) || isNan(x)), double(uintBitsToFloat(0xff800000u)), x == 0.0lf);
  return mix(y, double(uintBitsToFloat(0x7fc00000u)), x < 0.0lf);
})"},
    {"wideExpm1", R"(double wideExpm1(double x) {
  double sum = 1.0lf;
  for (int i = 14; i > 1; --i) sum = 1.0lf + sum * x / double(i);
  return mix(wideExp(x) - 1.0lf, x * sum, abs(x) < 0.3lf);
})"},
    {"wideLog1p", R"(double wideLog1p(double x) {
  double s = x / (2.0lf + x), sum = 0.0lf;
  for (int i = 21; i > 0; i -= 2) sum = 1.0lf / double(i) + sum * s * s;
  return mix(wideLog(1.0lf + x), x * (2.0lf * sum / (2.0lf + x)), abs(x) < 0.3lf);
})"},
    {"widePower", R"(double widePower(double x, double y) {
  double result = wideExp(y * wideLog(mix(x, abs(x), y == wideFloor(y) || isInfinite(x))));
  result = mix(result, -result, int(unpackDouble2x32(x).y) < 0 && y == wideFloor(y) && 0.5lf * y != wideFloor(0.5lf * y));
  double product = wholePower(x, y);
  result = mix(result, mix(product, 1.0lf / product, y < 0.0lf), isProduct(x, y));
  return mix(result, 1.0lf, y == 0.0lf || x == 1.0lf || (x == -1.0lf && isInfinite(y)));
})"},
    {"wideTanh", R"(double wideTanh(double x) {
  double e = wideExp(-2.0lf * abs(x)), s = x * x, y = (1.0lf - e) / (1.0lf + e);
  return mix(mix(y, -y, x < 0.0lf), x * (1.0lf + s * (-1.0lf / 3 + s * (2.0lf / 15 - s * 17.0lf / 315))), s < 1e-4lf);
})"},
    // The terms of this series are all positive, so it does not cancel. From 6 on, the result rounds to 1.
    {"wideErf", R"(double wideErf(double x) {
  double s = x * x, sum = 1.0lf;
  for (int i = 241; i > 1; i -= 2) sum = 1.0lf + sum * 2.0lf * s / double(i);
  return mix(1.1283791670955126lf * x * sum * wideExp(-s), sign(x), abs(x) >= 6.0lf);
})"},
    {"wideWave", R"(double wideWave(double x, int quarters) {
  double k = wideRound(x * 0.6366197723675814lf), sum = 1.0lf;
  precise double rest = x - k * 1.5707963267341256lf - k * 6.077100506506192e-11lf;
  double r = rest;
  int quadrant = int(k);
  uvec2 words = unpackDouble2x32(abs(x));
  if (words.y >= 0x41000000u) {
    int exponent = int(words.y >> 20) - 1075;
    uvec2 turns = pairAdd(quarterTurns(words.x, exponent), quarterTurns(words.y & 0xfffffu | 0x100000u, exponent + 32));
    r = mix(restOfTurn(turns, x < 0.0lf, quadrant), double(uintBitsToFloat(0x7fc00000u)), words.y >= 0x7ff00000u);
  }
  quadrant += quarters;
  for (int i = 17 - (quadrant & 1); i > 1; i -= 2) sum = 1.0lf - sum * r * r / double(i * (i - 1));
  sum = mix(sum * r, sum, (quadrant & 1) != 0);
  return mix(sum, -sum, (quadrant & 2) != 0);
})"},
    {"wideSine", "double wideSine(double x) { return wideWave(x, 0); }"},
    {"wideCosine", "double wideCosine(double x) { return wideWave(x, 1); }"},
});

}  // namespace

std::span<const PreludeFunction> mathsFunctions() { return functions; }

}  // namespace kiln::vulkan
