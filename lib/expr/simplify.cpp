// The operations that are not polynomial. Each returns the simplest form that it can prove equal.
#include <algorithm>
#include <numeric>

#include "lib/expr/named_sizes.h"

namespace kiln {
namespace {

using Kind = Atom::Kind;

Expr makeAtom(Kind kind, std::vector<Expr> operands) {
  return namedIfLong(Atom::make(kind, {}, std::move(operands)));
}

std::optional<Term> divideTerm(Term dividend, const Term& divisor) {
  if (dividend.coefficient % divisor.coefficient != 0) return std::nullopt;
  dividend.coefficient /= divisor.coefficient;
  for (const AtomPointer& factor : divisor.factors) {
    const auto found = std::ranges::find_if(dividend.factors, [&](const AtomPointer& other) {
      return other->hash == factor->hash && Expr(other) == Expr(factor);
    });
    if (found == dividend.factors.end()) return std::nullopt;
    dividend.factors.erase(found);
  }
  return dividend;
}

/// dividend == quotient * divisor + remainder
struct Division {
  Expr quotient;
  Expr remainder;
};

/// Takes out the terms that are multiples of the divisor.
Division takeMultiples(const Expr& dividend, const Expr& divisor) {
  if (divisor.isConstant()) {
    const int64_t by = divisor.constant();
    std::vector<Term> multiples;
    std::vector<Term> others;
    for (const Term& term : dividend.terms()) {
      if (term.coefficient % by == 0) {
        multiples.push_back({term.coefficient / by, term.factors});
      } else {
        others.push_back(term);
      }
    }
    return {{applyAtom(Kind::FloorDiv, dividend.constant(), by), std::move(multiples)},
            {applyAtom(Kind::Mod, dividend.constant(), by), std::move(others)}};
  }
  const Term& leading =
      *std::ranges::max_element(divisor.terms(), {}, [](const Term& term) { return term.factors.size(); });
  Division result{0, dividend};
  for (const Term& term : dividend.terms()) {
    const auto multiple = divideTerm(term, leading);
    if (!multiple) continue;
    const Expr step(0, {*multiple});
    const Expr rest = result.remainder - step * divisor;
    if (rest.terms().size() < result.remainder.terms().size()) result = {result.quotient + step, rest};
  }
  return result;
}

std::optional<Expr> divideExactly(const Expr& dividend, const Expr& divisor) {
  const Division division = takeMultiples(dividend, divisor);
  return division.remainder == 0 ? std::optional(division.quotient) : std::nullopt;
}

bool isRemainder(const Expr& value, const Expr& divisor) {
  return provablyNonNegative(value) && provablyLess(value, divisor);
}

/// The strides in `dividend` that may also divide `divisor`.
std::vector<Expr> commonStrides(const Expr& dividend, const Expr& divisor) {
  int64_t content = divisor.constant();
  for (const Term& term : divisor.terms()) content = std::gcd(content, term.coefficient);
  std::vector<Expr> strides;
  for (const Term& term : dividend.terms()) {
    const int64_t common = std::gcd(content, term.coefficient);
    Term sizes{common, term.factors};
    std::erase_if(sizes.factors,
                  [](const AtomPointer& atom) { return atom->hasIndex || atom->range.low < 0; });
    if (!sizes.factors.empty() && !divisor.isConstant()) strides.emplace_back(0, std::vector{sizes});
    if (common > 1) strides.emplace_back(common);
  }
  std::ranges::sort(strides, std::greater());
  strides.erase(std::ranges::unique(strides).begin(), strides.end());
  return strides;
}

/// Simplifies a quotient or a remainder whose operand is itself one.
std::optional<Expr> divideNested(Kind kind, const Expr& dividend, const Expr& divisor) {
  const Expr variablePart = dividend - dividend.constant();
  const Atom* inner = variablePart.asAtom();
  if (!inner || (inner->kind != Kind::FloorDiv && inner->kind != Kind::Mod)) return std::nullopt;
  const Expr& value = inner->operands[0];
  const Expr& by = inner->operands[1];
  if (!provablyNonNegative(by)) return std::nullopt;
  if (inner->kind == Kind::FloorDiv) {
    if (kind == Kind::Mod) return std::nullopt;
    return floorDiv(value + by * dividend.constant(), by * divisor);
  }
  const auto ratio = divideExactly(by, divisor);
  if (!ratio || dividend.constant() != 0) return std::nullopt;
  return kind == Kind::Mod ? mod(value, divisor) : mod(floorDiv(value, divisor), *ratio);
}

Expr divide(Kind kind, const Expr& dividend, const Expr& divisor) {
  if (divisor == 0 || (dividend.isConstant() && divisor.isConstant())) {
    return applyAtom(kind, dividend.constant(), divisor.constant());
  }
  if (!provablyNonNegative(divisor)) return makeAtom(kind, {dividend, divisor});

  const bool wantQuotient = kind == Kind::FloorDiv;
  const auto [quotient, rest] = takeMultiples(dividend, divisor);
  const Expr whole = wantQuotient ? quotient : 0;
  if (rest == 0 || isRemainder(rest, divisor)) return wantQuotient ? quotient : rest;

  // (s*high + low) / (s*n) == high / n when 0 <= low < s. This is what keeps a lane out of a division.
  for (const Expr& stride : commonStrides(rest, divisor)) {
    const auto count = divideExactly(divisor, stride);
    if (!count) continue;
    const auto [high, low] = takeMultiples(rest, stride);
    if (low != 0 && !isRemainder(low, stride)) continue;
    return wantQuotient ? quotient + floorDiv(high, *count) : mod(high, *count) * stride + low;
  }
  if (const auto nested = divideNested(kind, rest, divisor)) return whole + *nested;
  return whole + makeAtom(kind, {rest, divisor});
}

Expr extremum(Kind kind, const Expr& left, const Expr& right) {
  const auto atMost = [](const Expr& a, const Expr& b) {
    return a.range().high <= b.range().low || (a.range().low <= b.range().high && provablyNonNegative(b - a));
  };
  if (atMost(left, right)) return kind == Kind::Min ? left : right;
  if (atMost(right, left)) return kind == Kind::Min ? right : left;
  return makeAtom(kind, {std::min(left, right), std::max(left, right)});
}

std::optional<Expr> recombineOnce(const Expr& expr) {
  const int64_t weight = weightOf(expr);
  if (weight < 2) return std::nullopt;
  for (const Term& term : expr.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind != Kind::Mod || !atom->hasIndex) continue;
      Term scale = term;
      scale.factors.erase(std::ranges::find(scale.factors, atom));
      const Expr& value = atom->operands[0];
      const Expr& by = atom->operands[1];
      Expr candidate = expr + Expr(0, {scale}) * (value - floorDiv(value, by) * by - Expr(atom));
      if (weightOf(candidate) + atom->weight <= weight) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

Expr floorDiv(const Expr& dividend, const Expr& divisor) { return divide(Kind::FloorDiv, dividend, divisor); }
Expr ceilDiv(const Expr& dividend, const Expr& divisor) { return floorDiv(dividend + divisor - 1, divisor); }
Expr mod(const Expr& dividend, const Expr& divisor) { return divide(Kind::Mod, dividend, divisor); }
Expr min(const Expr& left, const Expr& right) { return extremum(Kind::Min, left, right); }
Expr max(const Expr& left, const Expr& right) { return extremum(Kind::Max, left, right); }
Expr clamp(const Expr& value, const Expr& low, const Expr& high) { return min(max(value, low), high); }

Expr broadcast(const Expr& left, const Expr& right) {
  if (left == right || right == 1) return left;
  if (left == 1) return right;
  if (left.isConstant()) return left;
  if (right.isConstant()) return right;
  // A sorted set of operands, so that broadcasting with the same extents again changes nothing.
  std::vector<Expr> operands;
  for (const Expr& side : {left, right}) {
    const Atom* atom = side.asAtom();
    if (atom && atom->kind == Kind::Broadcast) {
      operands.insert(operands.end(), atom->operands.begin(), atom->operands.end());
    } else {
      operands.push_back(side);
    }
  }
  std::ranges::sort(operands);
  operands.erase(std::ranges::unique(operands).begin(), operands.end());
  return makeAtom(Kind::Broadcast, std::move(operands));
}

Expr combine(Kind kind, const std::vector<Expr>& operands) {
  Expr result = operands.at(0);
  for (size_t i = 1; i < operands.size(); ++i) {
    if (kind == Kind::Broadcast) {
      result = broadcast(result, operands[i]);
    } else if (kind == Kind::Min || kind == Kind::Max) {
      result = extremum(kind, result, operands[i]);
    } else {
      result = divide(kind, result, operands[i]);
    }
  }
  return result;
}

Expr recombine(const Expr& expr) {
  Expr result = expr;
  while (const auto simpler = recombineOnce(result)) result = *simpler;
  return result;
}

}  // namespace kiln
