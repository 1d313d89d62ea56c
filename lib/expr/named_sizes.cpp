#include "lib/expr/named_sizes.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

namespace kiln {
namespace {

using Kind = Atom::Kind;

Expr makeNamed(const char* prefix, const Expr& definition, Range range) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, definition.hash());
  return Expr(Atom::make(Kind::Named, prefix + std::string(digits.data()), {definition}, range));
}

bool isLong(const Expr& dimension) {
  constexpr int64_t mostOperations = 16;
  constexpr size_t mostSizesInSum = 6;
  if (weightOf(dimension) > mostOperations) return true;
  if (dimension.terms().size() < 2) return false;
  std::set<uint64_t> sizes;
  collectHostSizes(dimension, sizes);
  return sizes.size() > mostSizesInSum;
}

size_t termCount(const Expr& expr) { return expr.terms().size() + (expr.constant() != 0 ? 1 : 0); }

}  // namespace

Expr named(const Expr& definition) {
  const Atom* atom = definition.asAtom();
  if (definition.isConstant() || definition.hasIndex() || (atom && atom->weight == 0)) return definition;
  return makeNamed("size_", definition, definition.range());
}

Expr namedIfLong(const AtomPointer& atom) {
  constexpr int64_t mostOperations = 32;
  return atom->weight > mostOperations ? named(Expr(atom)) : Expr(atom);
}

Shape withShortDimensions(Shape shape) {
  // An offset multiplies the dimensions out, so it has about this many terms.
  constexpr double mostTerms = 16;
  double terms = 1;
  for (const Expr& dimension : shape) terms *= static_cast<double>(termCount(dimension));
  for (Expr& dimension : shape) {
    if (!isLong(dimension) && (terms <= mostTerms || termCount(dimension) < 2)) continue;
    const Range range = dimension.range();
    dimension = makeNamed("dim_", dimension,
                          {std::clamp<int64_t>(range.low, 0, Expr::largestSize),
                           std::clamp<int64_t>(range.high, 0, Expr::largestSize)});
  }
  return shape;
}

// Wrapped integers and float operations have names too. Neither can be computed in a kernel's int32.
bool isComputedOnHost(const Atom& atom) {
  return !atom.hasIndex && (!atom.name.empty() || atom.kind == Kind::Broadcast);
}

void collectHostSizes(const Expr& expr, std::set<uint64_t>& hashes) {
  for (const Term& term : expr.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (isComputedOnHost(*atom)) {
        hashes.insert(atom->hash);
      } else {
        for (const Expr& operand : atom->operands) collectHostSizes(operand, hashes);
      }
    }
  }
}

Expr withTypicalValue(const Atom& size, int64_t value) {
  Atom copy = size;
  copy.typical = value;
  return Expr(std::make_shared<const Atom>(std::move(copy)));
}

double typicalValue(const Expr& expr) {
  auto sum = static_cast<double>(expr.constant());
  for (const Term& term : expr.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomPointer& atom : term.factors) product *= static_cast<double>(atom->typical);
    sum += product;
  }
  return sum;
}

}  // namespace kiln
