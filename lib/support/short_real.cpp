#include "kiln/support/short_real.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln {
namespace {

constexpr ShortReal half{0x8000, 10, 15, 0x7bff, 0x7c00, 0x7e00};
constexpr ShortReal brain{0x8000, 7, 127, 0x7f7f, 0x7f80, 0x7fc0};
constexpr ShortReal e4m3fn{0x80, 3, 7, 0x7e, 0x7f, 0x7f};
constexpr ShortReal e4m3fnuz{0x80, 3, 8, 0x7f, 0x80, 0x80};
constexpr ShortReal e5m2{0x80, 2, 15, 0x7b, 0x7c, 0x7e};
constexpr ShortReal e5m2fnuz{0x80, 2, 16, 0x7f, 0x80, 0x80};
constexpr ShortReal e2m3{0x20, 3, 1, 0x1f, 0x1f, 0x20};
constexpr ShortReal e3m2{0x20, 2, 3, 0x1f, 0x1f, 0x20};
constexpr ShortReal e2m1{0x8, 1, 1, 0x7, 0x7, 0x8};

}  // namespace

const ShortReal& ShortReal::of(ElementType type) {
  switch (type) {
    case ElementType::Float16: return half;
    case ElementType::Bfloat16: return brain;
    case ElementType::Float8e4m3fn: return e4m3fn;
    case ElementType::Float8e4m3fnuz: return e4m3fnuz;
    case ElementType::Float8e5m2: return e5m2;
    case ElementType::Float8e5m2fnuz: return e5m2fnuz;
    case ElementType::Float6e2m3: return e2m3;
    case ElementType::Float6e3m2: return e3m2;
    default: return e2m1;
  }
}

double ShortReal::decode(int code) const {
  const int one = 1 << fractionBits;
  const int rest = code % sign;
  double magnitude =
      std::ldexp(rest < one ? rest : one + rest % one, std::max(rest / one, 1) - bias - fractionBits);
  if (rest > largest || (code == sign && overflow == sign)) {
    magnitude = rest == overflow && overflow != nan ? std::numeric_limits<double>::infinity() : std::nan("");
  }
  return (code & sign) != 0 ? -magnitude : magnitude;
}

int ShortReal::encode(double value) const {
  int code = std::isnan(value) ? nan : overflow;
  if (std::isfinite(value)) {
    const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
    // A fraction that rounds up carries into the exponent.
    const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
    code = ((exponent + bias - 1) << fractionBits) + steps;
    if (code > largest) code = overflow;
  }
  return std::signbit(value) && (code != 0 || overflow != sign) ? code | sign : code;
}

}  // namespace kiln
