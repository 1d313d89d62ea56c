// What can be proved about the value of an expression.
#include <algorithm>

#include "kiln/expr/expr.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

using Kind = Atom::Kind;

constexpr Range unbounded{INT64_MIN, INT64_MAX};

bool isInfinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t multiplyBounds(int64_t left, int64_t right) {
  if (left == 0 || right == 0) return 0;
  int64_t product = 0;
  if (isInfinite(left) || isInfinite(right) || __builtin_mul_overflow(left, right, &product)) {
    return (left < 0) == (right < 0) ? INT64_MAX : INT64_MIN;
  }
  return product;
}

Range operator*(Range left, Range right) {
  const auto [low, high] =
      std::minmax({multiplyBounds(left.low, right.low), multiplyBounds(left.low, right.high),
                   multiplyBounds(left.high, right.low), multiplyBounds(left.high, right.high)});
  return {low, high};
}

Range operator+(Range left, Range right) {
  const auto add = [](int64_t a, int64_t b, int64_t fallback) {
    int64_t sum = 0;
    return isInfinite(a) || isInfinite(b) || __builtin_add_overflow(a, b, &sum) ? fallback : sum;
  };
  return {add(left.low, right.low, INT64_MIN), add(left.high, right.high, INT64_MAX)};
}

Range rangeOfQuotient(Range dividend, Range divisor) {
  if (divisor.low < 0) return unbounded;
  const auto divide = [](int64_t bound, int64_t by) {
    return isInfinite(bound) ? bound : applyAtom(Kind::FloorDiv, bound, std::max<int64_t>(by, 1));
  };
  return {divide(dividend.low, dividend.low < 0 ? divisor.low : divisor.high),
          divide(dividend.high, dividend.high < 0 ? divisor.high : divisor.low)};
}

std::optional<Expr> boundOverIndices(const Expr& expr, bool upper);

/// A bound on a non-negative atom in terms of sizes alone.
std::optional<Expr> boundOverIndices(const AtomPointer& atom, bool upper) {
  if (!atom->hasIndex) return Expr(atom);
  if (!upper) return atom->range.low;
  if (atom->kind == Kind::Index) return atom->operands[0] - 1;
  const Expr& second = atom->operands[1];
  if (atom->kind == Kind::Mod && !second.hasIndex()) return second - 1;
  if (atom->kind == Kind::FloorDiv && !second.hasIndex()) {
    // Written so that (n*d - 1) / d becomes n - 1 for a symbolic d too.
    if (const auto most = boundOverIndices(atom->operands[0], true)) {
      const Expr count = floorDiv(*most + 1, second);
      return count * second == *most + 1 ? count - 1 : floorDiv(*most, second);
    }
  }
  return isInfinite(atom->range.high) ? std::nullopt : std::optional<Expr>(atom->range.high);
}

std::optional<Expr> boundOverIndices(const Expr& expr, bool upper) {
  Expr sum = expr.constant();
  for (const Term& term : expr.terms()) {
    Expr product = term.coefficient;
    for (const AtomPointer& atom : term.factors) {
      if (atom->range.low < 0) return std::nullopt;
      const auto bound = boundOverIndices(atom, upper == (term.coefficient > 0));
      if (!bound) return std::nullopt;
      product = product * *bound;
    }
    sum = sum + product;
  }
  return sum;
}

/// `depth` limits how many minima and maxima are opened, since each doubles the work.
bool proveNonNegative(const Expr& expr, int depth) {
  const Range range = expr.range();
  if (range.low >= 0) return true;
  if (range.high < 0) return false;
  if (expr.hasIndex()) {
    const auto least = boundOverIndices(expr, false);
    if (least && proveNonNegative(*least, depth)) return true;
  }
  if (depth == 0) return false;
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1 || (atom.kind != Kind::Min && atom.kind != Kind::Max)) continue;
    const Expr rest = expr - Expr(0, {term});
    const auto holds = [&](const Expr& operand) {
      return proveNonNegative(rest + operand * term.coefficient, depth - 1);
    };
    const bool oneSuffices = (atom.kind == Kind::Max) == (term.coefficient > 0);
    return oneSuffices ? std::ranges::any_of(atom.operands, holds)
                       : std::ranges::all_of(atom.operands, holds);
  }
  return false;
}

}  // namespace

Range Atom::rangeOf(Kind kind, const std::vector<Expr>& operands) {
  if (kind == Kind::Size) return {0, Expr::largestSize};
  const Range first = operands[0].range();
  if (kind == Kind::Index)
    return {0, isInfinite(first.high) ? INT64_MAX : std::max<int64_t>(first.high - 1, 0)};
  const Range second = operands[1].range();
  switch (kind) {
    case Kind::FloorDiv: return rangeOfQuotient(first, second);
    case Kind::Mod:
      if (second.low < 0) return unbounded;
      return {0, isInfinite(second.high) ? INT64_MAX : std::max<int64_t>(second.high - 1, 0)};
    case Kind::Min: return {std::min(first.low, second.low), std::min(first.high, second.high)};
    case Kind::Max: return {std::max(first.low, second.low), std::max(first.high, second.high)};
    default: return {0, Expr::largestSize};
  }
}

Range Expr::range() const {
  Range sum{constant_, constant_};
  for (const Term& term : terms()) {
    Range product{term.coefficient, term.coefficient};
    for (const AtomPointer& atom : term.factors) product = product * atom->range;
    sum = sum + product;
  }
  return sum;
}

bool provablyNonNegative(const Expr& expr) {
  try {
    return proveNonNegative(expr, 3);
  } catch (const InputError&) {
    return false;  // a bound overflowed, though the expression itself need not
  }
}

bool provablyLess(const Expr& left, const Expr& right) {
  return left.range().high < right.range().low || provablyNonNegative(right - left - 1);
}

}  // namespace kiln
