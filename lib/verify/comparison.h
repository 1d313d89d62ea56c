// Measures how far one tensor is from another, for --check, --tune and `kiln run --expect_dir`.
#pragma once

#include <string>

#include "kiln/support/array.h"

namespace kiln {

struct Difference {
  /// For floats, this is the largest difference divided by the largest expected magnitude. For other types,
  /// it is the fraction of elements that differ. It is infinite if there is a `fault`.
  double error = 0;
  double largestDifference = 0;  ///< Like `cosine`, it leaves out the huge values that masks hold.
  double cosine = 1;
  std::string fault{};  ///< Describes a wrong shape, say, or a NaN where a number is expected.
  /// If rounding alone explains an error that is over the tolerance, the relative error that rounding causes.
  double noise = 0;

  /// The result of judging each element alone, as numpy.allclose does with equal_nan.
  struct Elements {
    int64_t mismatches = 0;
    int64_t firstMismatch = 0;
    double largestDifference = 0;
  } elements{};

  static Difference ofFault(std::string fault);
  /// Keeps the worse of each figure, apart from `elements`.
  void include(const Difference& other);
};

struct ComparisonOptions {
  double leastScale = 0;  ///< `Difference::error` is relative to at least this magnitude.
  /// A float matches if it is within `absolute + relative * abs(expected)`. Integers must be equal.
  double absolute = 0;
  double relative = 0;
};

/// Returns the largest magnitude, apart from infinities and masks.
double scaleOf(const Array& values);
/// Floats of different types may be compared.
Difference compare(const Array& actual, const Array& expected, const ComparisonOptions& options = {});
std::string toString(const Difference& difference);

}  // namespace kiln
