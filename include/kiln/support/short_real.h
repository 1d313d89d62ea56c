// Low-precision float formats: those of under 32 bits that have a sign, an exponent and a fraction.
#pragma once

#include "kiln/support/element_type.h"

namespace kiln {

/// Describes one format. A code is a bit pattern, and the codes below are those of positive values.
struct ShortReal {
  int sign;  ///< the mask of the sign bit
  int fractionBits;
  int bias;
  int largest;   ///< the code of the largest finite value
  int overflow;  ///< what a greater value becomes: infinity, or else NaN, or else `largest`
  int nan;       ///< `sign` itself in a format with no negative zero, and in one with no NaN

  /// `type` must not be float8e8m0, which has only an exponent.
  static const ShortReal& of(ElementType type);

  double decode(int code) const;
  /// Rounds to nearest even.
  int encode(double value) const;
};

}  // namespace kiln
