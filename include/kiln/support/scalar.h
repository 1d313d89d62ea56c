// One element on the host, and its conversions to and from storage.
#pragma once

#include <bit>
#include <cstdint>

#include "kiln/support/element_type.h"

namespace kiln {

/// Holds a double for float types ("real" in these names) and an int64 for all others; a uint64 keeps its
/// bits. A scalar does not record its element type, so its owner must.
class Scalar {
 public:
  Scalar() = default;
  static Scalar ofReal(double value) { return Scalar(std::bit_cast<int64_t>(value)); }
  static Scalar ofInteger(int64_t value) { return Scalar(value); }
  double real() const { return std::bit_cast<double>(bits_); }
  int64_t integer() const { return bits_; }

 private:
  explicit Scalar(int64_t bits) : bits_(bits) {}
  int64_t bits_ = 0;
};

/// `data` need not be aligned.
Scalar loadScalar(ElementType type, const char* data, int64_t index);
/// Rounds a float to nearest even, and wraps an integer.
void storeScalar(ElementType type, char* data, int64_t index, Scalar value);
/// What would be read back after storing `value`.
Scalar narrowScalar(ElementType type, Scalar value);
/// ONNX's Cast.
Scalar castScalar(Scalar value, ElementType from, ElementType to);

Scalar lowestScalar(ElementType type);   ///< -inf for floats
Scalar highestScalar(ElementType type);  ///< +inf for floats

}  // namespace kiln
