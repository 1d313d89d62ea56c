#include "kiln/support/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace kiln {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <typename T>
T read(const char* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T, typename From>
void write(char* data, int64_t index, From value) {
  const auto narrow = static_cast<T>(value);
  std::memcpy(data + index * sizeof(T), &narrow, sizeof(T));
}

/// A 16-bit IEEE-style format with `FractionBits` bits after the point.
template <int FractionBits>
struct ShortReal {
  static constexpr int one = 1 << FractionBits;
  static constexpr int topExponent = (1 << (15 - FractionBits)) - 1;
  static constexpr int bias = topExponent / 2;

  static double decode(uint16_t bits) {
    const int exponent = (bits & 0x7fff) / one;
    const int fraction = bits % one;
    double magnitude =
        std::ldexp(exponent == 0 ? fraction : one + fraction, std::max(exponent, 1) - bias - FractionBits);
    if (exponent == topExponent) magnitude = fraction == 0 ? infinity : std::nan("");
    return bits >= 0x8000 ? -magnitude : magnitude;
  }

  static int encode(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign + topExponent * one + one / 2;
    if (std::isinf(value)) return sign + topExponent * one;
    const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
    // A fraction that rounds up carries into the exponent, and from the largest finite value into infinity.
    const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), FractionBits - exponent)));
    return sign + std::min((exponent + bias - 1) * one + steps, topExponent * one);
  }
};

using Half = ShortReal<10>;
using Brain = ShortReal<7>;

int64_t truncateReal(double value, ElementType to) {
  constexpr double limit = 0x1p63;
  if (to == ElementType::Uint64 && value >= limit && value < 2 * limit) {
    return static_cast<int64_t>(static_cast<uint64_t>(value));
  }
  // ONNX leaves values out of range undefined; C++ must not be asked to convert them.
  return value >= -limit && value < limit ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min();
}

}  // namespace

Scalar loadScalar(ElementType type, const char* data, int64_t index) {
  using enum ElementType;
  switch (type) {
    case Float32: return Scalar::ofReal(read<float>(data, index));
    case Float64: return Scalar::ofReal(read<double>(data, index));
    case Float16: return Scalar::ofReal(Half::decode(read<uint16_t>(data, index)));
    case Bfloat16: return Scalar::ofReal(Brain::decode(read<uint16_t>(data, index)));
    case Bool: return Scalar::ofInteger(read<uint8_t>(data, index) != 0 ? 1 : 0);
    case Uint8: return Scalar::ofInteger(read<uint8_t>(data, index));
    case Int8: return Scalar::ofInteger(read<int8_t>(data, index));
    case Uint16: return Scalar::ofInteger(read<uint16_t>(data, index));
    case Int16: return Scalar::ofInteger(read<int16_t>(data, index));
    case Uint32: return Scalar::ofInteger(read<uint32_t>(data, index));
    case Int32: return Scalar::ofInteger(read<int32_t>(data, index));
    default: return Scalar::ofInteger(read<int64_t>(data, index));
  }
}

void storeScalar(ElementType type, char* data, int64_t index, Scalar value) {
  using enum ElementType;
  switch (type) {
    case Float32: write<float>(data, index, value.real()); break;
    case Float16: write<uint16_t>(data, index, Half::encode(value.real())); break;
    case Bfloat16: write<uint16_t>(data, index, Brain::encode(value.real())); break;
    case Bool: write<uint8_t>(data, index, value.integer() != 0); break;
    case Uint8:
    case Int8: write<uint8_t>(data, index, value.integer()); break;
    case Uint16:
    case Int16: write<uint16_t>(data, index, value.integer()); break;
    case Uint32:
    case Int32: write<uint32_t>(data, index, value.integer()); break;
    default: write<int64_t>(data, index, value.integer());
  }
}

Scalar narrowScalar(ElementType type, Scalar value) {
  std::array<char, 8> storage{};
  storeScalar(type, storage.data(), 0, value);
  return loadScalar(type, storage.data(), 0);
}

Scalar castScalar(Scalar value, ElementType from, ElementType to) {
  if (isReal(from) && to == ElementType::Bool) return Scalar::ofInteger(value.real() != 0 ? 1 : 0);
  if (isReal(from) && !isReal(to)) {
    value = Scalar::ofInteger(truncateReal(value.real(), to));
  } else if (from == ElementType::Uint64 && isReal(to)) {
    value = Scalar::ofReal(static_cast<double>(static_cast<uint64_t>(value.integer())));
  } else if (!isReal(from) && isReal(to)) {
    value = Scalar::ofReal(static_cast<double>(value.integer()));
  }
  return narrowScalar(to, value);
}

Scalar lowestScalar(ElementType type) {
  if (isReal(type)) return Scalar::ofReal(-infinity);
  return Scalar::ofInteger(isSignedInteger(type) ? -highestScalar(type).integer() - 1 : 0);
}

Scalar highestScalar(ElementType type) {
  if (isReal(type)) return Scalar::ofReal(infinity);
  if (!isSignedInteger(type)) return narrowScalar(type, Scalar::ofInteger(-1));
  return Scalar::ofInteger(std::numeric_limits<int64_t>::max() >> (64 - 8 * byteSize(type)));
}

}  // namespace kiln
