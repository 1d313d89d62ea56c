// Symbolic integer expressions, used for all sizes, indices, offsets and dispatch grids.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

struct Atom;
using AtomPointer = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient;
  std::vector<AtomPointer> factors;  ///< sorted, never empty
};

/// Inclusive bounds. The extremes of int64 stand for "unbounded".
struct Range {
  int64_t low;
  int64_t high;
};

/// An immutable polynomial whose factors are `Atom`s. It is kept in a normal form, so `a + b == b + a`.
/// Arithmetic that overflows int64 throws InputError.
class Expr {
 public:
  Expr(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  Expr(int64_t constant, std::vector<Term> terms);
  explicit Expr(AtomPointer atom);

  /// A size that is known only at run time, from 0 to `largestSize`.
  static Expr size(std::string name);
  /// A loop variable, from 0 to `extent - 1`. It is simply 0 when `extent` is 1.
  static Expr index(std::string name, const Expr& extent);
  static constexpr int64_t largestSize = INT32_MAX;

  bool isConstant() const { return !terms_; }
  /// The term that has no atoms: the whole value, if `isConstant`.
  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const;
  /// Null unless the expression is a lone atom.
  const Atom* asAtom() const;

  bool hasIndex() const;
  /// Whether the expression uses `variable`, a size or an index. Always false if `variable` is a constant.
  bool mentions(const Expr& variable) const;
  Range range() const;
  uint64_t hash() const;

  /// Compares by structure, not by value. The order is arbitrary, but is the same in every process.
  friend std::strong_ordering operator<=>(const Expr& left, const Expr& right);
  friend bool operator==(const Expr& left, const Expr& right) { return (left <=> right) == 0; }

 private:
  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// A factor of a polynomial: a variable, or an operation other than addition and multiplication.
struct Atom {
  /// See named_sizes.h and float_sizes.h for the last two.
  enum class Kind : uint8_t { Size, Index, FloorDiv, Mod, Min, Max, Broadcast, Named, Float };

  Kind kind;
  std::string name;            ///< of a size, an index or a float operation
  std::vector<Expr> operands;  ///< for an index, its loop's size; for a named size, its definition
  Range range;
  uint64_t hash;
  int64_t weight;  ///< how many operations it takes to compute, given the named sizes
  bool hasIndex;
  int64_t depth = 0;    ///< the longest chain of operations behind it, through named sizes too
  int64_t typical = 0;  ///< its value when the dynamic sizes are typical, unless it has an index
  /// The sizes that a named size depends on, so that nothing has to walk the whole DAG for them.
  std::vector<AtomPointer> sizes{};

  /// Does not simplify: use the functions below.
  static AtomPointer make(Kind kind, std::string name, std::vector<Expr> operands,
                          std::optional<Range> range = std::nullopt);
  static Range rangeOf(Kind kind, const std::vector<Expr>& operands);
};

Expr operator+(const Expr& left, const Expr& right);
Expr operator-(const Expr& left, const Expr& right);
Expr operator-(const Expr& operand);
Expr operator*(const Expr& left, const Expr& right);

/// Division rounds towards minus infinity. A divisor that is zero at run time gives an unspecified value;
/// this can happen only in the indices of an empty tensor.
Expr floorDiv(const Expr& dividend, const Expr& divisor);
Expr ceilDiv(const Expr& dividend, const Expr& divisor);
Expr mod(const Expr& dividend, const Expr& divisor);
Expr min(const Expr& left, const Expr& right);
Expr max(const Expr& left, const Expr& right);
Expr clamp(const Expr& value, const Expr& low, const Expr& high);
/// The result of broadcasting two dimensions together: whichever is not 1.
Expr broadcast(const Expr& left, const Expr& right);
/// Applies the function above that `kind` names.
Expr combine(Atom::Kind kind, const std::vector<Expr>& operands);

/// Estimates the operations needed to compute `expr`, as the sum of `Atom::weight` over its atoms.
int64_t weightOf(const Expr& expr);

/// Joins `x / d * d + x % d` back into `x`, which is what makes a chain of reshapes free.
Expr recombine(const Expr& expr);

/// False means "not proved".
bool provablyNonNegative(const Expr& expr);
bool provablyLess(const Expr& left, const Expr& right);

/// Values for indices, by name.
using Bindings = std::map<std::string, Expr>;
/// Binds `variable` to `value`. Does nothing for an index over a dimension of 1, which is the constant 0.
void bindIndex(Bindings& bindings, const Expr& variable, const Expr& value);
Expr substitute(const Expr& expr, const Bindings& bindings);

/// Values for sizes, by name.
using SizeValues = std::map<std::string, int64_t>;
int64_t evaluate(const Expr& expr, const SizeValues& sizes);
/// Caches the values of named sizes, by hash, so that each is computed once. It is valid for as long as the
/// sizes stay the same.
using NamedValues = std::map<uint64_t, int64_t>;
int64_t evaluate(const Expr& expr, const SizeValues& sizes, NamedValues& known);
/// The value of a compound atom, given those of two operands.
int64_t applyAtom(Atom::Kind kind, int64_t left, int64_t right);

/// Visits every size and index variable, but not the sizes that only bound an index's loop.
void forEachVariable(const Expr& expr, const std::function<void(const Atom&)>& visit);

std::string toString(const Expr& expr);

}  // namespace kiln
