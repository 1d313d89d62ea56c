// The functions that a shader may call. Each is added to the shaders that need it. They follow the GLSL functions of
// the same names in backends/vulkan/printer, whose comments explain the methods.

// A driver cannot see through hiddenZero, so it cannot regroup or fuse the operation that made x.
fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) | hiddenZero); }
// A constant expression may not be infinite or NaN, and a driver may assume that no constant is.
fn fromBits(bits: u32) -> f32 { return bitcast<f32>(bits | hiddenZero); }
fn nan() -> f32 { return fromBits(0x7fc00000u); }
// All invocations pass the same x, and this tells WGSL so. It borrows an element of a shared array, since the shader
// may have used up its shared memory.
fn agreed(x: i32, local: u32) -> i32 {
  var kept = 0;
  workgroupBarrier();
  if (local == 0u) { kept = integers_0[0]; integers_0[0] = x; }
  let uniformX = workgroupUniformLoad(&integers_0[0]);
  if (local == 0u) { integers_0[0] = kept; }
  workgroupBarrier();
  return uniformX;
}

// ---- Integers

// The upper word of a * b.
fn highProduct(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}
fn floorDiv(a: i32, b: i32) -> i32 {
  let q = a / b;
  return q - i32((q * b != a) & ((a < 0) != (b < 0)));
}
fn floorMod(a: i32, b: i32) -> i32 { return a - floorDiv(a, b) * b; }
fn quotientBy(a: i32, b: i32, multiplier: i32) -> i32 {
  let q = i32(highProduct(2u * u32(a), u32(multiplier)));
  return q + i32(a - q * b >= b);
}
fn integerPower_u32(base: u32, exponent: u32) -> u32 {
  var result = 1u;
  var square = base;
  for (var rest = exponent; rest != 0u; rest /= 2u) {
    result *= select(1u, square, (rest & 1u) != 0u);
    square *= square;
  }
  return result;
}
fn integerPower_i32(base: i32, exponent: i32) -> i32 {
  return select(i32(integerPower_u32(u32(base), u32(abs(exponent)))), 0, (exponent < 0) & (abs(base) != 1));
}

// ---- 64-bit integers, as pairs of words

fn intToPair(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }
fn pairLess(a: vec2u, b: vec2u) -> bool { return select((a.y < b.y), (a.x < b.x), a.y == b.y); }
fn signedPairLess(a: vec2u, b: vec2u) -> bool { return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y); }
fn pairAdd(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }
fn pairSubtract(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }
fn pairNegate(a: vec2u) -> vec2u { return pairSubtract(vec2u(), a); }
fn pairMagnitude(a: vec2u) -> vec2u { return select(a, pairNegate(a), i32(a.y) < 0); }
fn pairMultiply(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x * b.x, highProduct(a.x, b.x) + a.x * b.y + a.y * b.x); }
fn pairShiftLeft(a: vec2u, count: vec2u) -> vec2u {
  let n = count.x & 31u;
  let near = vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
  return select(select(near, vec2u(0u, near.x), count.x > 31u), vec2u(), (count.x > 63u) | (count.y != 0u));
}
fn pairShiftRight(a: vec2u, count: vec2u) -> vec2u {
  let n = count.x & 31u;
  let near = vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
  return select(select(near, vec2u(near.y, 0u), count.x > 31u), vec2u(), (count.x > 63u) | (count.y != 0u));
}
fn pairDivide(a: vec2u, b: vec2u) -> vec2u {
  if ((a.y | b.y) == 0u) { return vec2u(a.x / max(b.x, 1u), 0u); }
  var digits = a;
  var rest = vec2u();
  for (var i = 0; i < 64; i++) {
    rest = pairAdd(rest, rest) | vec2u(digits.y >> 31u, 0u);
    let fits = !pairLess(rest, b);
    digits = pairAdd(digits, digits) | vec2u(u32(fits), 0u);
    rest = select(rest, pairSubtract(rest, b), fits);
  }
  return digits;
}
fn signedPairDivide(a: vec2u, b: vec2u) -> vec2u {
  let quotient = pairDivide(pairMagnitude(a), pairMagnitude(b));
  return select(quotient, pairNegate(quotient), i32(a.y ^ b.y) < 0);
}
fn pairPower(base: vec2u, exponent: vec2u) -> vec2u {
  var result = vec2u(1u, 0u);
  var square = base;
  for (var rest = exponent; (rest.x | rest.y) != 0u; rest = pairShiftRight(rest, vec2u(1u, 0u))) {
    result = select(result, pairMultiply(result, square), (rest.x & 1u) != 0u);
    square = pairMultiply(square, square);
  }
  return result;
}
fn signedPairPower(base: vec2u, exponent: vec2u) -> vec2u {
  let vanishes = (i32(exponent.y) < 0) & any(pairMagnitude(base) != vec2u(1u, 0u));
  return select(pairPower(base, pairMagnitude(exponent)), vec2u(), vanishes);
}
fn pairToReal(a: vec2u) -> f32 {
  let top = select(i32(firstLeadingBit(a.y)) + 32, i32(firstLeadingBit(a.x)), a.y == 0u);
  let count = vec2u(u32(max(top - 30, 0)), 0u);
  let leading = pairShiftRight(a, count);
  let isInexact = any(pairShiftLeft(leading, count) != a);
  return f32(i32(leading.x) | i32(isInexact)) * bitcast<f32>((127u + count.x) << 23u);
}
fn signedPairToReal(a: vec2u) -> f32 { return pairToReal(pairMagnitude(a)) * select(1.0, -1.0, i32(a.y) < 0); }
fn realToPair(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  let exponent = i32((bits >> 23u) & 0xffu) - 150;
  let digits = vec2u((bits & 0x7fffffu) | 0x800000u, 0u);
  let count = vec2u(u32(abs(exponent)), 0u);
  let whole = select(pairShiftLeft(digits, count), pairShiftRight(digits, count), exponent < 0);
  return select(whole, pairNegate(whole), x < 0.0);
}

// ---- Floats of under 32 bits

fn roundToFloat16(x: f32) -> f32 {
  let bits = magnitudeBits(x);
  let normal = bitcast<f32>((bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u);
  let rounded = select(normal, round(abs(x) * 0x1p24f) * 0x1p-24f, bits < 0x38800000u);
  return select(withSign(select(rounded, fromBits(0x7f800000u), bits >= 0x477ff000u), x), x, isNan(x));
}
fn float16Bits(x: f32) -> u32 {
  let magnitude = magnitudeBits(x);
  let code = select((magnitude >> 13u) - 0x1c000u, u32(min(abs(x), 1.0) * 0x1p24f), magnitude < 0x38800000u);
  let special = select(0x7c00u, 0x7e00u, isNan(x));
  return select(code, special, magnitude >= 0x47800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}
fn roundToBfloat16(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  return bitcast<f32>(select((bits + 0x7fffu + ((bits >> 16u) & 1u)) & 0xffff0000u, 0x7fc00000u, isNan(x)));
}
fn encodeByteReal(x: f32, top: i32, fractionBits: i32, bias: i32, largest: i32, overflow: i32, nanCode: i32) -> u32 {
  let magnitude = i32(min(magnitudeBits(x), 0x4f000000u));
  let exponent = max((magnitude >> 23u) - 127, 1 - bias);
  let steps = round(bitcast<f32>(magnitude) * bitcast<f32>((127 + fractionBits - exponent) << 23u));
  var code = ((exponent + bias - 1) << u32(fractionBits)) + i32(steps);
  code = select(select(code, overflow, code > largest), nanCode, isNan(x));
  return u32(select(code, code | top, (bitcast<i32>(x) < 0) & ((code != 0) | (overflow != top))));
}
fn decodeByteReal(code: u32, top: i32, fractionBits: i32, bias: i32, largest: i32, overflow: i32, nanCode: i32) -> f32 {
  let one = 1i << u32(fractionBits);
  let rest = i32(code) & (top - 1);
  let scale = bitcast<f32>((127 + max(rest >> u32(fractionBits), 1) - bias - fractionBits) << 23u);
  let finite = bitcast<u32>(f32(select(one + (rest & (one - 1)), rest, rest < one)) * scale);
  let special = select(0x7fc00000u, 0x7f800000u, (rest == overflow) & (overflow != nanCode));
  let bits = select(finite, special, (rest > largest) | ((i32(code) == top) & (overflow == top)));
  return bitcast<f32>(bits | (u32((i32(code) & top) != 0) << 31u));
}
fn decodeExponent(code: u32) -> f32 {
  return bitcast<f32>((code << 23u) | select(0u, 0x400000u, (code == 0u) | (code == 0xffu)));
}

// ---- Float arithmetic

// A driver may assume that no float is NaN or infinite, and would fold any test of bits that it can see through.
fn magnitudeBits(x: f32) -> u32 { return (bitcast<u32>(x) | hiddenZero) & 0x7fffffffu; }
fn isNan(x: f32) -> bool { return magnitudeBits(x) > 0x7f800000u; }
fn isInfinite(x: f32) -> bool { return magnitudeBits(x) == 0x7f800000u; }
fn areNumbers(a: f32, b: f32) -> bool { return max(magnitudeBits(a), magnitudeBits(b)) <= 0x7f800000u; }
fn isLess(a: f32, b: f32) -> bool { return (a < b) & areNumbers(a, b); }
fn isLessOrEqual(a: f32, b: f32) -> bool { return (a <= b) & areNumbers(a, b); }
fn isEqual(a: f32, b: f32) -> bool { return (a == b) & areNumbers(a, b); }
fn least(a: f32, b: f32) -> f32 { return select(select(b, a, isNan(a)), min(a, b), areNumbers(a, b)); }
fn most(a: f32, b: f32) -> f32 { return select(select(b, a, isNan(a)), max(a, b), areNumbers(a, b)); }
fn withSign(magnitude: f32, x: f32) -> f32 {
  return bitcast<f32>(bitcast<u32>(magnitude) | (bitcast<u32>(x) & 0x80000000u));
}
fn exactQuotient(a: f32, b: f32) -> f32 {
  let x = bitcast<i32>(a);
  let y = bitcast<i32>(b);
  let top = (x >> 23u) & 0xff;
  let bottom = (y >> 23u) & 0xff;
  var n = (x & 0x7fffff) | 0x800000;
  let d = (y & 0x7fffff) | 0x800000;
  let exponent = top - bottom + 126 - i32(n < d);
  n <<= u32(n < d);
  let inverse = 1.0 / f32(d);
  var q = i32(f32(n) * inverse * 0x1p23f);
  q += i32(floor(f32((n << 23u) - q * d) * inverse));
  q += i32(2 * ((n << 23u) - q * d) > d);
  let isNormal = max(max(u32(top - 1), u32(bottom - 1)), u32(exponent)) < 254u;
  let special = a / select(b, withSign(1.0, b), (top > bottom) & (top == 0xff));
  return select(special, withSign(bitcast<f32>((exponent << 23u) + q), bitcast<f32>(x ^ y)), isNormal);
}
fn exactRoot(x: f32) -> f32 {
  let bits = bitcast<i32>(x);
  let exponent = bits >> 23u;
  let n = ((bits & 0x7fffff) | 0x800000) << u32(~exponent & 1);
  var q = i32(sqrt(f32(n) * 0x1p23f));
  q += i32(floor(f32((n << 23u) - q * q) / f32(2 * q)));
  q += i32((n << 23u) - q * q > q);
  let special = select(sqrt(x), nan(), x < 0.0);
  return select(special, bitcast<f32>((((exponent + 125) >> 1u) << 23u) + q), u32(exponent - 1) < 254u);
}
fn realRemainder(x: f32, y: f32) -> f32 {
  if (isNan(x) | isNan(y) | isInfinite(x) | (y == 0.0)) { return nan(); }
  var rest = abs(x);
  var part = abs(y);
  while (part <= rest * 0.5) { part *= 2.0; }
  for (; (part >= abs(y)) & (rest >= abs(y)); part *= 0.5) { rest -= select(0.0, part, rest >= part); }
  return select(rest, -rest, x < 0.0);
}

// ---- Exponentials and logarithms

fn exponential(x: f32) -> f32 { return select(exp(x), 1.0 + x, magnitudeBits(x) - 0x39000000u > 0x46800000u); }
fn expm1(x: f32) -> f32 {
  let tail = 1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040));
  return select(exponential(x) - 1.0, x * (1.0 + x * (0.5 + x * (1.0 / 6 + x * tail))), abs(x) < 0.3);
}
fn logNearOne(x: f32) -> f32 {
  let s = x / (2.0 + x);
  let t = s * s;
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9)))));
}
fn logarithm(x: f32) -> f32 {
  var y = select(log(x), logNearOne(opaque(x - 1.0)), abs(x - 1.0) < 0.3);
  y = select(select(y, fromBits(0xff800000u), x == 0.0), nan(), x < 0.0);
  return select(y, x, (bitcast<u32>(x) == 0x7f800000u) | isNan(x));
}
fn log1p(x: f32) -> f32 { return select(logarithm(1.0 + x), logNearOne(x), abs(x) < 0.3); }
fn erf(x: f32) -> f32 {
  let s = x * x;
  let t = 1.0 / (1.0 + 0.3275911 * abs(x));
  let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let series = 1.1283791671 * x * (1.0 + s * (-1.0 / 3 + s * (1.0 / 10 + s * (-1.0 / 42 + s * (1.0 / 216)))));
  return select(withSign(1.0 - tail * exponential(-s), x), series, s < 0.16);
}
fn hyperSine(x: f32) -> f32 {
  let a = abs(x);
  let e = expm1(a);
  return withSign(select(0.5 * (e + e / (e + 1.0)), exponential(a - 0.69314718), a > 20.0), x);
}
fn hyperCosine(x: f32) -> f32 { return exponential(x - 0.69314718) + exponential(-x - 0.69314718); }
fn hyperTangent(x: f32) -> f32 {
  let e = expm1(-2.0 * abs(x));
  return withSign(abs(e) / (e + 2.0), x);
}
fn areaSine(x: f32) -> f32 {
  let a = abs(x);
  return withSign(select(log1p(a + a * a / (1.0 + sqrt(1.0 + a * a))), logarithm(a) + 0.69314718, a > 1e8), x);
}
fn areaCosine(x: f32) -> f32 {
  let a = opaque(x - 1.0);
  let y = select(log1p(a + sqrt(a * (a + 2.0))), logarithm(x) + 0.69314718, x > 1e8);
  return select(y, nan(), x < 1.0);
}
fn areaTangent(x: f32) -> f32 { return 0.5 * (log1p(x) - log1p(-x)); }
fn realPower(x: f32, y: f32) -> f32 {
  let isWhole = isEqual(y, floor(y));
  var result = select(exponential(y * logarithm(abs(x))), 1.0, magnitudeBits(x) == 0x3f800000u);
  result = select(result, nan(), isLess(x, 0.0) & !isWhole & !isInfinite(x));
  result = select(result, withSign(result, x), isWhole & (0.5 * y != floor(0.5 * y)));
  let n = i32(min(abs(y), 128.0));
  var product = 1.0f;
  var square = x;
  for (var bit = 1; bit < 128; bit *= 2) {
    product *= select(1.0, square, (n & bit) != 0);
    square *= square;
  }
  let isProduct = isWhole & (abs(y) < select(16.0, 128.0, (bitcast<u32>(x) & 0xfffu) == 0u));
  return select(result, select(product, exactQuotient(1.0, product), y < 0.0), isProduct);
}

// ---- Trigonometry

fn quarterTurns(digits: u32, exponent: i32) -> vec2u {
  var twoOverPi = array(0u, 0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  let first = u32(exponent + 62) >> 5u;
  let shift = vec3u(u32(exponent + 62) & 31u);
  let words = vec4u(twoOverPi[first], twoOverPi[first + 1u], twoOverPi[first + 2u], twoOverPi[first + 3u]);
  let bits = (words.xyz << shift) | ((words.yzw >> vec3u(1u)) >> (31u - shift));
  return pairAdd(digits * bits.yx, vec2u(highProduct(digits, bits.z), highProduct(digits, bits.y)));
}
fn wave(x: f32, quarters: i32) -> f32 {
  let k = opaque(round(x * 0.63661977));
  var r = opaque(opaque(x - k * 1.5703125) - k * 4.84466552734375e-4);
  r = opaque(opaque(r + k * 6.407499313354492e-7) - k * 9.92093579680540e-10);
  var quadrant = i32(k);
  let bits = magnitudeBits(x);
  if (bits > 0x44000000u) {
    var turns = quarterTurns((bits & 0x7fffffu) | 0x800000u, i32(bits >> 23u) - 150);
    turns = select(turns, pairNegate(turns), x < 0.0);
    quadrant = i32((turns.y + 0x20000000u) >> 30u);
    let whole = i32(turns.y + (turns.x >> 31u)) - (quadrant << 30u);
    r = (f32(whole) + f32(i32(turns.x)) * 0x1p-32f) * (1.5707963267948966 * 0x1p-30);
    r = select(r, nan(), bits >= 0x7f800000u);
  }
  quadrant += quarters;
  let s = r * r;
  let odd = r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * (1.0 / 362880))));
  let even = 1.0 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320))));
  let y = select(odd, even, (quadrant & 1) != 0);
  return select(y, -y, (quadrant & 2) != 0);
}
fn sine(x: f32) -> f32 { return select(wave(x, 0), x, x == 0.0); }
fn cosine(x: f32) -> f32 { return wave(x, 1); }
fn tangent(x: f32) -> f32 { return sine(x) / cosine(x); }
fn angleOf(x: f32, y: f32) -> f32 {
  let isSteep = y > abs(x);
  let t = select(y, abs(x), isSteep) / select(abs(x), y, isSteep);
  let u = select(t, (t - 1.0) / (t + 1.0), t > 0.41421356);
  var sum = 0.0f;
  for (var i = 17; i > 0; i -= 2) { sum = 1.0 / f32(i) - u * u * sum; }
  var angle = u * sum + select(0.0, 0.78539816, t > 0.41421356);
  angle = select(angle, 1.57079633 - angle, isSteep);
  return select(nan(), select(angle, 3.14159265 - angle, x < 0.0), areNumbers(x, y));
}
fn arcTangent(x: f32) -> f32 { return withSign(angleOf(1.0, abs(x)), x); }
fn otherSide(x: f32) -> f32 {
  let square = opaque(1.0 - x) * opaque(1.0 + x);
  return select(sqrt(square), nan(), square < 0.0);
}
fn arcSine(x: f32) -> f32 { return withSign(angleOf(otherSide(x), abs(x)), x); }
fn arcCosine(x: f32) -> f32 { return angleOf(x, otherSide(x)); }
