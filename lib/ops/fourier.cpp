// A length is split into radices, after Cooley and Tukey. The transform of one radix is a matmul, so it runs
// on the fastest schedules. A length that cannot be split becomes a convolution, after Bluestein.
#include "lib/ops/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/expr/named_sizes.h"

namespace kiln::ops {
namespace {

using enum Opcode;

/// The real or the imaginary part of a complex number.
using Complex = std::function<Value(const Expr& part)>;

/// The cosine and the sine of each fraction of a turn. Angles are first brought near the closest quarter
/// turn, which keeps them accurate and makes the zeros exact.
Value turn(ElementType type, const Expr& fraction, const Expr& whole, int64_t direction, const Expr& part) {
  const Expr quarters = floorDiv(8 * fraction + whole, 2 * whole);
  const Value angle =
      countAs(type, 4 * fraction - quarters * whole) / countAs(type, whole) * (std::numbers::pi / 2);
  const Expr quadrant = mod(quarters + (direction > 0 ? 3 : 1) * part, 4);
  const Value wave = select(equal(asInt32(mod(quadrant, 2)), 0), apply(Cos, angle), apply(Sin, angle));
  return select(less(asInt32(mod(quadrant + 1, 4)), 2), wave, -wave);
}

Value times(const Complex& x, const Complex& y, const Expr& part) {
  return x(0) * y(part) + x(1) * y(1 - part) * countAs(x(0).type(), 2 * part - 1);
}

/// A sample's part, which is 0 if the signals lack it.
Value sampleOf(const Stage& signals, const Indices& at) {
  return guard(inside(at, signals.shape), signals(at), number(signals.type, 0));
}

/// Returns nothing if the length is dynamic or has a large prime factor.
Shape radicesOf(const Expr& length) {
  constexpr int64_t largestWhole = 128;
  constexpr int64_t largestPrime = 1024;
  constexpr double bestRadix = 64;
  if (!length.isConstant()) return {};
  int64_t rest = length.constant();
  if (rest <= largestWhole) return {rest};
  Integers primes;
  for (int64_t prime = 2; prime <= largestPrime; ++prime) {
    for (; rest % prime == 0; rest /= prime) primes.insert(primes.begin(), prime);
  }
  if (rest > 1) return {};
  const double passes = std::log2(length.constant()) / std::log2(bestRadix);
  Integers radices(static_cast<size_t>(std::ceil(passes)), 1);
  for (const int64_t prime : primes) *std::ranges::min_element(radices) *= prime;
  std::erase(radices, 1);
  return toShape(radices);
}

/// Radices whose product is at least `length`, and not much more.
Shape radicesToCover(const Expr& length) {
  Expr side = 1;
  for (int64_t larger = 2; larger <= 512; larger *= 2)
    side = max(side, larger * min(floorDiv(length, larger * larger * larger), 1));
  side = named(side);
  return {side, side, named(ceilDiv(length, side * side))};
}

/// Each pass leaves its bins as the lowest digit of a position, and they are the highest of a frequency.
Expr frequencyAt(const Expr& position, const Shape& radices) {
  const Indices digits = unflatten(position, radices);
  return flatten({digits.rbegin(), digits.rend()}, {radices.rbegin(), radices.rend()});
}

/// `x` is [batch, radix * rest, part, done]: for each sample of a shorter signal, the bins that are done.
/// Returns [batch, rest, 2, done * bins].
const Stage& transformRadix(OpBuilder& op, const Stage& x, const Expr& radix, const Expr& rest,
                            const Expr& bins, int64_t direction) {
  const Stage& circle = op.compute(
      x.type, {radix, 2}, [&](const Indices& at) { return turn(x.type, at[0], radix, direction, at[1]); });
  const Stage& factors = op.compute(x.type, {radix, x.shape[2], 2, bins}, [&](const Indices& at) {
    return circle({mod(at[0] * at[3], radix), mod(at[1] + at[2], 2)}) *
           countAs(x.type, 1 - 2 * at[1] * (1 - at[2]));
  });
  const Stage& sums = op.compute(x.type, {x.shape[0], rest, 2, x.shape[3], bins}, [&](const Indices& at) {
    const Indices step = op.program().indices({radix, x.shape[2]});
    return contract(step, x({at[0], step[0] * rest + at[1], step[1], at[3]}),
                    factors({step[0], step[1], at[2], at[4]}));
  });
  return reshaped(op, sums, {x.shape[0], rest, 2, x.shape[3] * bins});
}

const Stage& transformByRadices(OpBuilder& op, const Stage& signals, const Shape& radices, const Expr& bins,
                                int64_t direction) {
  const ElementType type = signals.type;
  const Stage* x = &op.compute(type, {signals.shape[0], product(radices), signals.shape[1], 1},
                               [&](const Indices& at) { return sampleOf(signals, {at[0], at[2], at[1]}); });
  for (size_t pass = 0; pass < radices.size(); ++pass) {
    const Expr& radix = radices[pass];
    const Shape done = sublist(radices, 0, pass);
    const Expr rest = product(sublist(radices, pass + 1));
    if (pass > 0) {
      const Stage& twiddles =
          op.program().pin(op.compute(type, {radix, 2, product(done)}, [&](const Indices& at) {
            return turn(type, at[0] * frequencyAt(at[2], done), radix * product(done), direction, at[1]);
          }));
      const Stage& before = *x;
      x = &op.compute(type, before.shape, [&](const Indices& at) {
        return times([&](const Expr& part) { return before(replaced(at, 2, part)); },
                     [&](const Expr& part) { return twiddles({floorDiv(at[1], rest), part, at[3]}); }, at[2]);
      });
    }
    x = &transformRadix(op, *x, radix, rest, radices.size() == 1 ? bins : radix, direction);
  }
  return op.compute(type, {signals.shape[0], 2, bins}, [&](const Indices& at) {
    return (*x)({at[0], 0, at[1], frequencyAt(at[2], {radices.rbegin(), radices.rend()})});
  });
}

// Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with
// it. The convolution can be padded to any length.
const Stage& transformByChirp(OpBuilder& op, const Stage& signals, const Expr& length, const Expr& bins,
                              int64_t direction) {
  const ElementType type = signals.type;
  const Stage& chirp = op.program().pin(op.compute(type, {2, length}, [&](const Indices& at) {
    const Value square = apply(Remainder, indexValue(at[1]) * indexValue(at[1]), indexValue(2 * length));
    return atPosition(op, square, 2 * length, [&](const Expr& fraction) {
      return turn(type, fraction, 2 * length, direction, at[0]);
    });
  }));
  const auto timesChirp = [&](const Stage& x, const Indices& at) {
    return times([&](const Expr& part) { return sampleOf(x, replaced(at, 1, part)); },
                 [&](const Expr& part) { return chirp({part, at[2]}); }, at[1]);
  };
  const Shape radices = radicesToCover(2 * length - 1);
  const Expr padded = product(radices);
  const auto spectrumOf = [&](const Shape& shape, const StageBody& sample, int64_t sign) -> const Stage& {
    return transformByRadices(op, op.compute(type, shape, sample), radices, padded, sign);
  };
  const Expr& batch = signals.shape[0];
  const Stage& spectra =
      spectrumOf({batch, 2, length}, [&](const Indices& at) { return timesChirp(signals, at); }, -1);
  const StageBody mirrored = [&](const Indices& at) {
    const Expr distance = min(at[2], padded - at[2]);
    return guard({length - 1 - distance}, chirp({at[1], distance}), number(type, 0)) *
           countAs(type, 1 - 2 * at[1]);
  };
  const Stage& filter = spectrumOf({1, 2, padded}, mirrored, -1);
  const StageBody filtered = [&](const Indices& at) {
    return times([&](const Expr& part) { return spectra(replaced(at, 1, part)); },
                 [&](const Expr& part) { return filter({0, part, at[2]}); }, at[1]);
  };
  const Stage& convolved = spectrumOf({batch, 2, padded}, filtered, 1);
  return op.compute(type, {batch, 2, bins},
                    [&](const Indices& at) { return timesChirp(convolved, at) / countAs(type, padded); });
}

}  // namespace

const Stage& transformSignals(OpBuilder& op, const Stage& signals, const Expr& length, const Expr& bins,
                              int64_t direction) {
  // Kernels find angles in 32 bits.
  constexpr int64_t longest = 1 << 26;
  op.require(min(length - 1, longest - length),
             concat("its length must be from 1 to ", longest, ", but is ", length));
  const Shape radices = radicesOf(length);
  const Stage& spectra = radices.empty() ? transformByChirp(op, signals, length, bins, direction)
                                         : transformByRadices(op, signals, radices, bins, direction);
  if (signals.shape[1] != 1) return spectra;
  // A real signal's first and middle bins are real. A rounding error there would turn a phase of pi into -pi.
  return op.compute(spectra.type, spectra.shape, [&](const Indices& at) {
    return where(lessEqual(asInt32(at[1]), asInt32(mod(2 * at[2], length))), spectra(at), 0);
  });
}

}  // namespace kiln::ops
