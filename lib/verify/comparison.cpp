#include "lib/verify/comparison.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "kiln/support/text.h"

namespace kiln {
namespace {

/// Larger values are masks. They would hide every other difference if they set the scale.
constexpr double leastMask = 1e30;
/// What is left of sums of ordinary float32 numbers that should cancel.
constexpr double residue = 1e-7;

std::string withDigits(double value, int digits) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general, digits).ptr};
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

Difference compare(const Array& actual, const Array& expected, double leastScale) {
  const bool areReal = isReal(actual.type()) && isReal(expected.type());
  if (actual.shape() != expected.shape() || (!areReal && actual.type() != expected.type())) {
    return Difference::ofFault(
        concat("it is ", actual.type(), actual.shape(), ", not ", expected.type(), expected.shape()));
  }
  Difference result;
  const double scale = std::max(scaleOf(expected), leastScale);
  double overlap = 0;
  std::array<double, 2> energies{};
  int64_t unequal = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double value = actual.realAt(i);
    const double wanted = expected.realAt(i);
    if (!(std::abs(wanted) < leastMask) || !std::isfinite(value)) {
      if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
      if (!std::isfinite(value) || !std::isfinite(wanted))
        return Difference::ofFault(
            concat("element ", i, " is ", withDigits(value, 6), ", not ", withDigits(wanted, 6)));
      result.error = std::max(result.error, std::abs(value / wanted - 1));
      continue;
    }
    unequal += actual.at(i).integer() == expected.at(i).integer() ? 0 : 1;
    result.largestDifference = std::max(result.largestDifference, std::abs(value - wanted));
    overlap += value * wanted;
    energies = {energies[0] + value * value, energies[1] + wanted * wanted};
  }
  if (energies[0] > 0 || energies[1] > 0)
    result.cosine = overlap == 0 ? 0 : overlap / std::sqrt(energies[0]) / std::sqrt(energies[1]);
  if (!areReal) {
    result.error = static_cast<double>(unequal) / static_cast<double>(std::max<int64_t>(actual.size(), 1));
  } else if (result.largestDifference > residue) {
    result.error = std::max(result.error, result.largestDifference / (scale > 0 ? scale : 1));
  }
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
