#include "lib/verify/comparison.h"

#include <algorithm>
#include <cmath>

#include "kiln/support/text.h"
#include "lib/support/numbers.h"

namespace kiln {
namespace {

/// Larger values are masks. They would hide every other difference if they set the scale.
constexpr double leastMask = 1e30;
/// A float32 sum that should cancel to zero can leave this much, so smaller differences are not errors.
constexpr double residue = 1e-7;

std::string withDigits(double value, int digits) {
  return floatText(value, std::chars_format::general, digits);
}

}  // namespace

Difference Difference::ofFault(std::string fault) {
  return {.error = HUGE_VAL, .largestDifference = HUGE_VAL, .cosine = 0, .fault = std::move(fault)};
}

void Difference::include(const Difference& other) {
  error = std::max(error, other.error);
  largestDifference = std::max(largestDifference, other.largestDifference);
  cosine = std::min(cosine, other.cosine);
  noise = std::max(noise, other.noise);
  if (fault.empty()) fault = other.fault;
}

double scaleOf(const Array& values) {
  double scale = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (const double magnitude = std::abs(values.realAt(i)); magnitude < leastMask)
      scale = std::max(scale, magnitude);
  }
  return scale;
}

Difference compare(const Array& actual, const Array& expected, const ComparisonOptions& options) {
  const bool areFloats = isReal(actual.type()) && isReal(expected.type());
  if (actual.shape() != expected.shape() || (!areFloats && actual.type() != expected.type())) {
    return Difference::ofFault(
        concat("it is ", actual.type(), actual.shape(), ", not ", expected.type(), expected.shape()));
  }
  Difference result;
  Difference::Elements elements;
  double dotProduct = 0;
  std::array<double, 2> squares{};
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double value = actual.realAt(i);
    const double wanted = expected.realAt(i);
    const bool isEqual = areFloats ? value == wanted || (std::isnan(value) && std::isnan(wanted))
                                   : actual.at(i).integer() == expected.at(i).integer();
    const bool areFinite = std::isfinite(value) && std::isfinite(wanted);
    const double distance = isEqual ? 0 : areFinite ? std::abs(value - wanted) : HUGE_VAL;
    const bool isClose =
        areFloats && areFinite && distance <= options.absolute + options.relative * std::abs(wanted);
    if (!isEqual && !isClose && elements.mismatches++ == 0) elements.firstMismatch = i;
    elements.largestDifference = std::max(elements.largestDifference, distance);
    if (!areFinite) {
      if (!isEqual && result.fault.empty())
        result.fault = concat("element ", i, " is ", withDigits(value, 6), ", not ", withDigits(wanted, 6));
    } else if (std::abs(wanted) >= leastMask) {
      result.error = std::max(result.error, std::abs(value / wanted - 1));
    } else {
      result.largestDifference = std::max(result.largestDifference, distance);
      dotProduct += value * wanted;
      squares = {squares[0] + value * value, squares[1] + wanted * wanted};
    }
  }
  if (squares[0] > 0 || squares[1] > 0)
    result.cosine = dotProduct == 0 ? 0 : dotProduct / std::sqrt(squares[0]) / std::sqrt(squares[1]);
  if (!result.fault.empty()) {
    result = Difference::ofFault(result.fault);
  } else if (!areFloats && elements.mismatches > 0) {
    result.error = static_cast<double>(elements.mismatches) / static_cast<double>(actual.size());
  } else if (result.largestDifference > residue) {
    const double scale = std::max(scaleOf(expected), options.leastScale);
    result.error = std::max(result.error, result.largestDifference / (scale > 0 ? scale : 1));
  }
  result.elements = elements;
  return result;
}

std::string toString(const Difference& difference) {
  if (!difference.fault.empty()) return difference.fault;
  return concat(
      "max error ", withDigits(difference.largestDifference, 3), " (relative ",
      withDigits(difference.error, 3), "), cosine ", withDigits(difference.cosine, 7),
      difference.noise > 0 ? "; rounding alone moves it by " + withDigits(difference.noise, 3) : "");
}

}  // namespace kiln
