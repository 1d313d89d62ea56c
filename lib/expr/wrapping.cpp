#include "lib/expr/wrapping.h"

#include <unordered_map>
#include <utility>

#include "kiln/support/error.h"

namespace kiln {
namespace {

using Kind = Atom::Kind;

// These atoms are not simplified, and have names by which they are found again.
//
//   int32: max((x + 2^31) % 2^32 - 2^31, -2^31), whose value a kernel can take as a size.
//   int64: -x // -1, which has no known bounds. Evaluating it is an error if x overflows.
constexpr const char* narrowName = "int32";
constexpr const char* wideName = "int64";
constexpr int64_t half = int64_t{1} << 31;

/// The value before it wrapped, if the atom wraps at `leastBits` or more.
std::optional<Expr> beforeWrapping(const Atom& atom, int leastBits) {
  if (atom.kind == Kind::FloorDiv && atom.name == wideName) return -atom.operands[0];
  if (atom.kind != Kind::Max || atom.name != narrowName || leastBits > 32) return std::nullopt;
  return atom.operands[0].terms()[0].factors[0]->operands[0] - half;
}

template <typename Replace>
Expr replaceFactors(const Expr& value, const Replace& replace) {
  Expr sum = value.constant();
  for (const Term& term : value.terms()) {
    Expr product = term.coefficient;
    for (const AtomPointer& atom : term.factors) product = product * replace(atom);
    sum = sum + product;
  }
  return sum;
}

/// A hash or a high power of a size, which is meant to overflow.
bool isHuge(const Expr& value) {
  constexpr int64_t largest = int64_t{1} << 32;
  const auto isLarge = [](int64_t number) { return number > largest || number < -largest; };
  if (isLarge(value.constant())) return true;
  for (const Term& term : value.terms()) {
    if (isLarge(term.coefficient)) return true;
    for (size_t i = 3; i < term.factors.size(); ++i) {
      if (Expr(term.factors[i - 3]) == Expr(term.factors[i])) return true;
    }
  }
  return false;
}

/// Whether it fits in an int32 when any one size is large and the others are small.
bool fitsOrdinarily(const Expr& value) {
  constexpr int64_t small = 4;
  constexpr int64_t large = 1 << 18;
  SizeValues sizes;
  forEachVariable(value, [&](const Atom& atom) { sizes[atom.name] = small; });
  try {
    for (auto& [name, size] : sizes) {
      size = large;
      if (!std::in_range<int32_t>(evaluate(value, sizes))) return false;
      size = small;
    }
    return std::in_range<int32_t>(evaluate(value, sizes));
  } catch (const InputError&) {
    return false;  // it overflows even 64 bits
  }
}

class Unwrapper {
 public:
  explicit Unwrapper(Expr count) : count_(std::move(count)) {}

  std::vector<Expr> mustFit;

  Expr unwrap(const Expr& value) {
    return replaceFactors(value, [this](const AtomPointer& atom) {
      if (const auto found = known_.find(atom); found != known_.end()) return found->second;
      const Expr result = unwrapAtom(atom);
      known_.emplace(atom, result);
      return result;
    });
  }

 private:
  Expr unwrapAtom(const AtomPointer& atom) {
    if (atom->weight == 0 || atom->kind == Kind::Float) return Expr(atom);
    if (const auto wide = beforeWrapping(*atom, 64)) return unwrap(*wide);
    if (const auto narrow = beforeWrapping(*atom, 32)) {
      Expr plain = unwrap(*narrow);
      if (!fitsOrdinarily(plain) && (count_ == 0 || mod(count_, plain) != 0)) return Expr(atom);
      mustFit.push_back(plain);
      return plain;
    }
    std::vector<Expr> operands;
    for (const Expr& operand : atom->operands) operands.push_back(unwrap(operand));
    return operands == atom->operands ? Expr(atom) : combine(atom->kind, operands);
  }

  Expr count_;
  std::unordered_map<AtomPointer, Expr> known_;
};

}  // namespace

std::optional<Expr> wrapped(const Expr& value, int bits) {
  const auto isBounded = [](Range range) { return range.low > INT64_MIN && range.high < INT64_MAX; };
  const auto fits = [&](Range range) {
    return bits == 64 ? isBounded(range) : range.low >= INT32_MIN && range.high <= INT32_MAX;
  };
  if (value.isConstant()) return bits == 64 ? value : Expr(static_cast<int32_t>(value.constant()));
  if (fits(value.range())) return value;
  // Sums and products are the same whether their operands wrap first or not.
  const Expr plain = replaceFactors(
      value, [&](const AtomPointer& atom) { return beforeWrapping(*atom, bits).value_or(Expr(atom)); });
  if (plain.isConstant() || fits(plain.range())) return wrapped(plain, bits);
  if (!isBounded((plain + half).range()) && isHuge(plain)) return std::nullopt;
  if (bits == 64) return Expr(Atom::make(Kind::FloorDiv, wideName, {-plain, -1}));
  const Expr shifted(Atom::make(Kind::Mod, {}, {plain + half, 2 * half}));
  return Expr(Atom::make(Kind::Max, narrowName, {shifted - half, -half}));
}

Unwrapped unwrapped(const Expr& value, const Expr& count) {
  Unwrapper unwrapper(count);
  Expr plain = unwrapper.unwrap(value);
  return {std::move(plain), std::move(unwrapper.mustFit)};
}

}  // namespace kiln
