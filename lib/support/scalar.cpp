#include "kiln/support/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "kiln/support/short_real.h"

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

/// float8e8m0 has float32's exponent and nothing else, so this rounds towards zero.
int encodeExponent(double value) {
  if (!std::isfinite(value)) return 0xff;
  return value == 0 ? 0 : std::clamp(std::ilogb(value) + 127, 0, 0xff);
}

double decodeExponent(int code) { return code == 0xff ? std::nan("") : std::ldexp(1, code - 127); }

/// Keeps the low bits, and fills the rest of a signed integer with its sign.
int64_t wrapInteger(ElementType type, int64_t value) {
  const int spare = 64 - bitSize(type);
  const uint64_t top = static_cast<uint64_t>(value) << spare;
  return isSignedInteger(type) ? static_cast<int64_t>(top) >> spare : static_cast<int64_t>(top >> spare);
}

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
    case Float16:
    case Bfloat16: return Scalar::ofReal(ShortReal::of(type).decode(read<uint16_t>(data, index)));
    case Float8e8m0: return Scalar::ofReal(decodeExponent(read<uint8_t>(data, index)));
    case Bool: return Scalar::ofInteger(read<uint8_t>(data, index) != 0 ? 1 : 0);

    case Uint16: return Scalar::ofInteger(read<uint16_t>(data, index));
    case Int16: return Scalar::ofInteger(read<int16_t>(data, index));
    case Uint32: return Scalar::ofInteger(read<uint32_t>(data, index));
    case Int32: return Scalar::ofInteger(read<int32_t>(data, index));
    case Uint64:
    case Int64: return Scalar::ofInteger(read<int64_t>(data, index));
    default: {
      const int byte = read<uint8_t>(data, index);
      return isReal(type) ? Scalar::ofReal(ShortReal::of(type).decode(byte))
                          : Scalar::ofInteger(wrapInteger(type, byte));
    }
  }
}

void storeScalar(ElementType type, char* data, int64_t index, Scalar value) {
  using enum ElementType;
  switch (type) {
    case Float32: write<float>(data, index, value.real()); break;
    case Float16:
    case Bfloat16: write<uint16_t>(data, index, ShortReal::of(type).encode(value.real())); break;
    case Float8e8m0: write<uint8_t>(data, index, encodeExponent(value.real())); break;
    case Bool: write<uint8_t>(data, index, value.integer() != 0); break;

    case Uint16:
    case Int16: write<uint16_t>(data, index, value.integer()); break;
    case Uint32:
    case Int32: write<uint32_t>(data, index, value.integer()); break;
    case Float64:
    case Uint64:
    case Int64: write<int64_t>(data, index, value.integer()); break;
    default:
      write<uint8_t>(
          data, index,
          isReal(type) ? ShortReal::of(type).encode(value.real()) : wrapInteger(type, value.integer()));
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
  return Scalar::ofInteger(std::numeric_limits<int64_t>::max() >> (64 - bitSize(type)));
}

}  // namespace kiln
