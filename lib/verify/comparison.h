// How far one tensor is from another, on a scale that does not depend on its units.
#pragma once

#include <string>

#include "kiln/support/array.h"

namespace kiln {

struct Difference {
  /// Of reals, the largest difference over the largest expected magnitude. Of others, the share that differ.
  /// Infinite if there is a `fault`.
  double error = 0;
  double largestDifference = 0;
  double cosine = 1;
  std::string fault{};  ///< such as another shape, or NaN where a number is expected
  /// If rounding alone explains an error that is over the tolerance, the relative error that rounding causes.
  double noise = 0;

  static Difference ofFault(std::string fault);
  /// Keeps the worse of each figure.
  void include(const Difference& other);
};

/// The largest magnitude, apart from infinities and masks.
double scaleOf(const Array& values);
/// Floats of different types may be compared. Errors are relative to at least `leastScale`.
Difference compare(const Array& actual, const Array& expected, double leastScale = 0);
std::string toString(const Difference& difference);

}  // namespace kiln
