// The normal form, and the operations that only traverse it.
#include "kiln/expr/expr.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "kiln/support/error.h"
#include "lib/expr/float_sizes.h"
#include "lib/expr/named_sizes.h"

namespace kiln {
namespace {

using Kind = Atom::Kind;

[[noreturn]] void overflow() { throw InputError("a size overflows 64 bits"); }

int64_t checkedAdd(int64_t left, int64_t right) {
  if (__builtin_add_overflow(left, right, &left)) overflow();
  return left;
}

int64_t checkedMultiply(int64_t left, int64_t right) {
  if (__builtin_mul_overflow(left, right, &left)) overflow();
  return left;
}

uint64_t mixHash(uint64_t seed, uint64_t value) {
  seed = (seed ^ value) * 0x9e3779b97f4a7c15;
  return seed ^ seed >> 29U;
}

std::strong_ordering compareAtoms(const AtomPointer& left, const AtomPointer& right) {
  if (left == right) return std::strong_ordering::equal;
  // A name holds the hash of its definition. Comparing definitions would walk the DAG as a tree.
  if (left->kind == Kind::Named && right->kind == Kind::Named) return left->name <=> right->name;
  return std::tie(left->kind, left->name, left->hash, left->operands) <=>
         std::tie(right->kind, right->name, right->hash, right->operands);
}

std::strong_ordering compareFactors(const Term& left, const Term& right) {
  return std::lexicographical_compare_three_way(left.factors.begin(), left.factors.end(),
                                                right.factors.begin(), right.factors.end(), compareAtoms);
}

std::strong_ordering compareTerms(const Term& left, const Term& right) {
  const auto order = compareFactors(left, right);
  return order != 0 ? order : left.coefficient <=> right.coefficient;
}

/// The factors of all the terms, in order.
auto factorsOf(const Expr& expr) {
  return expr.terms() | std::views::transform(&Term::factors) | std::views::join;
}

void appendMultiple(std::vector<Term>& terms, const Expr& expr, int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : expr.terms())
    terms.push_back({checkedMultiply(term.coefficient, scale), term.factors});
}

/// `left + right * scale`. Copying a term costs an allocation, so those that cancel are never made.
Expr addMultiple(const Expr& left, const Expr& right, int64_t scale) {
  if (right == 0) return left;
  std::vector<Term> terms;
  const auto append = [&](int64_t coefficient, const Term& like) {
    if (coefficient == 0) return;
    terms.reserve(left.terms().size() + right.terms().size());
    terms.push_back({coefficient, like.factors});
  };
  auto next = left.terms().begin();
  const auto end = left.terms().end();
  for (const Term& term : right.terms()) {
    for (; next != end && compareFactors(*next, term) < 0; ++next) append(next->coefficient, *next);
    const int64_t own = next != end && compareFactors(*next, term) == 0 ? (next++)->coefficient : 0;
    append(checkedAdd(own, checkedMultiply(term.coefficient, scale)), term);
  }
  for (; next != end; ++next) append(next->coefficient, *next);
  return {checkedAdd(left.constant(), checkedMultiply(right.constant(), scale)), std::move(terms)};
}

Expr substituteAtom(const AtomPointer& atom, const Bindings& bindings) {
  if (!atom->hasIndex) return Expr(atom);
  if (atom->kind == Kind::Index) {
    const auto found = bindings.find(atom->name);
    return found == bindings.end() ? Expr(atom) : found->second;
  }
  std::vector<Expr> operands;
  operands.reserve(atom->operands.size());
  for (const Expr& operand : atom->operands) operands.push_back(substitute(operand, bindings));
  return operands == atom->operands ? Expr(atom) : combine(atom->kind, operands);
}

/// The value of an atom that is no variable. `valueOf` gives those of its operands.
template <typename ValueOf>
int64_t applyToOperands(const Atom& atom, const ValueOf& valueOf) {
  int64_t value = valueOf(atom.operands[0]);
  if (atom.kind == Kind::Float)
    return applyFloatOperation(atom.name, value, atom.operands.size() > 1 ? valueOf(atom.operands[1]) : 0);
  for (size_t i = 1; i < atom.operands.size(); ++i)
    value = applyAtom(atom.kind, value, valueOf(atom.operands[i]));
  return value;
}

int64_t evaluateAtom(const Atom& atom, const SizeValues& sizes, NamedValues& known) {
  if (atom.kind == Kind::Size || atom.kind == Kind::Index) {
    const auto found = sizes.find(atom.name);
    if (found == sizes.end()) throw InputError("the size ", quote(atom.name), " has no value");
    return found->second;
  }
  if (atom.kind != Kind::Named)
    return applyToOperands(atom, [&](const Expr& operand) { return evaluate(operand, sizes, known); });
  if (const auto found = known.find(atom.hash); found != known.end()) return found->second;
  const int64_t value = evaluate(atom.operands[0], sizes, known);
  return known[atom.hash] = value;
}

int64_t typicalOf(const Atom& atom) {
  if (atom.kind == Kind::Size) return usualSize;
  const int64_t value = applyToOperands(atom, [](const Expr& operand) {
    return static_cast<int64_t>(std::fmin(std::fmax(typicalValue(operand), -0x1p62), 0x1p62));
  });
  // The guesses for the two ends of a slice from data cancel, but the slice is seldom empty.
  const bool cancels =
      atom.kind == Kind::Max && value == 0 && std::ranges::any_of(atom.operands, mentionsLateSize);
  return cancels ? usualSize : value;
}

void collectSizes(const Expr& expr, std::map<std::string_view, AtomPointer>& sizes) {
  for (const AtomPointer& atom : factorsOf(expr)) {
    if (atom->kind == Kind::Size) sizes.emplace(atom->name, atom);
    for (const AtomPointer& size : atom->sizes) sizes.emplace(size->name, size);
    if (atom->kind == Kind::Named) continue;
    for (const Expr& operand : atom->operands) collectSizes(operand, sizes);
  }
}

size_t degreeOf(const Expr& expr) {
  size_t degree = 0;
  for (const Term& term : expr.terms()) degree = std::max(degree, term.factors.size());
  return degree;
}

Expr multiplyOut(const Expr& left, const Expr& right) {
  std::vector<Term> terms;
  terms.reserve((left.terms().size() + 1) * (right.terms().size() + 1) - 1);
  appendMultiple(terms, left, right.constant());
  appendMultiple(terms, right, left.constant());
  for (const Term& first : left.terms()) {
    for (const Term& second : right.terms()) {
      Term& term = terms.emplace_back(Term{checkedMultiply(first.coefficient, second.coefficient), {}});
      std::ranges::merge(first.factors, second.factors, std::back_inserter(term.factors),
                         [](const AtomPointer& a, const AtomPointer& b) { return compareAtoms(a, b) < 0; });
    }
  }
  return {checkedMultiply(left.constant(), right.constant()), std::move(terms)};
}

std::string atomText(const Atom& atom) {
  const auto operand = [&](size_t i) {
    const Expr& expr = atom.operands[i];
    return expr.isConstant() || expr.asAtom() ? toString(expr) : concat('(', expr, ')');
  };
  switch (atom.kind) {
    case Kind::FloorDiv: return concat('(', operand(0), "//", operand(1), ')');
    case Kind::Mod: return concat('(', operand(0), '%', operand(1), ')');
    case Kind::Min: return concat("min(", join(atom.operands, ","), ')');
    case Kind::Max: return concat("max(", join(atom.operands, ","), ')');
    case Kind::Broadcast: return concat("broadcast(", join(atom.operands, ","), ')');
    case Kind::Float: return concat(atom.name, '(', join(atom.operands, ","), ')');
    default: return atom.name;
  }
}

}  // namespace

Expr::Expr(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms,
                    [](const Term& left, const Term& right) { return compareFactors(left, right) < 0; });
  size_t kept = 0;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = checkedAdd(constant_, term.coefficient);
    } else if (kept > 0 && compareFactors(terms[kept - 1], term) == 0) {
      terms[kept - 1].coefficient = checkedAdd(terms[kept - 1].coefficient, term.coefficient);
    } else {
      std::swap(terms[kept++], term);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Expr::Expr(AtomPointer atom)
    : constant_(0), terms_(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Expr Expr::size(std::string name) { return Expr(Atom::make(Kind::Size, std::move(name), {})); }

Expr Expr::index(std::string name, const Expr& extent) {
  return extent == 1 ? Expr(0) : Expr(Atom::make(Kind::Index, std::move(name), {extent}));
}

const std::vector<Term>& Expr::terms() const {
  static const std::vector<Term> none;
  return terms_ ? *terms_ : none;
}

const Atom* Expr::asAtom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Expr::hasIndex() const { return std::ranges::any_of(factorsOf(*this), &Atom::hasIndex); }

bool Expr::mentions(const Expr& variable) const {
  const Atom* wanted = variable.asAtom();
  return wanted && std::ranges::any_of(factorsOf(*this), [&](const AtomPointer& atom) {
           if (atom->kind == Kind::Size || atom->kind == Kind::Index) {
             return atom->kind == wanted->kind && atom->name == wanted->name;
           }
           if (wanted->hasIndex && !atom->hasIndex) return false;
           if (atom->kind == Kind::Named)
             return std::ranges::count(atom->sizes, wanted->name, &Atom::name) > 0;
           return std::ranges::any_of(atom->operands,
                                      [&](const Expr& inner) { return inner.mentions(variable); });
         });
}

uint64_t Expr::hash() const {
  uint64_t result = mixHash(1, constant_);
  for (const Term& term : terms()) {
    result = mixHash(result, term.coefficient);
    for (const AtomPointer& atom : term.factors) result = mixHash(result, atom->hash);
  }
  return result;
}

std::strong_ordering operator<=>(const Expr& left, const Expr& right) {
  if (left.constant_ != right.constant_ || left.terms_ == right.terms_) {
    return left.constant_ <=> right.constant_;
  }
  return std::lexicographical_compare_three_way(left.terms().begin(), left.terms().end(),
                                                right.terms().begin(), right.terms().end(), compareTerms);
}

AtomPointer Atom::make(Kind kind, std::string name, std::vector<Expr> operands, std::optional<Range> range) {
  const bool isOperation = kind != Kind::Size && kind != Kind::Index && kind != Kind::Named;
  const Range bounds = range ? *range : rangeOf(kind, operands);
  Atom atom{kind,
            std::move(name),
            std::move(operands),
            bounds,
            mixHash(0, static_cast<uint64_t>(kind) + 1),
            isOperation ? 1 : 0,
            kind == Kind::Index};
  for (const char letter : atom.name) atom.hash = mixHash(atom.hash, static_cast<unsigned char>(letter));
  for (const Expr& operand : atom.operands) {
    atom.hash = mixHash(atom.hash, operand.hash());
    atom.hasIndex = atom.hasIndex || operand.hasIndex();
    if (isOperation) atom.weight += weightOf(operand);
    for (const AtomPointer& factor : factorsOf(operand)) atom.depth = std::max(atom.depth, factor->depth + 1);
  }
  // Evaluating and freeing an expression are recursive, so this bounds the stack that they take.
  constexpr int64_t deepest = 1 << 14;
  if (atom.depth > deepest)
    throw InputError("a size is the result of over ", deepest, " operations in a row");
  if (!atom.hasIndex) atom.typical = typicalOf(atom);
  if (kind == Kind::Named) {
    std::map<std::string_view, AtomPointer> sizes;
    collectSizes(atom.operands[0], sizes);
    for (const auto& [sizeName, size] : sizes) atom.sizes.push_back(size);
  }
  return std::make_shared<const Atom>(std::move(atom));
}

int64_t weightOf(const Expr& expr) {
  int64_t weight = 0;
  for (const AtomPointer& atom : factorsOf(expr)) weight += atom->weight;
  return weight;
}

Expr operator+(const Expr& left, const Expr& right) {
  return left == 0 ? right : addMultiple(left, right, 1);
}
Expr operator-(const Expr& left, const Expr& right) { return addMultiple(left, right, -1); }
Expr operator-(const Expr& operand) { return operand * -1; }

Expr operator*(const Expr& left, const Expr& right) {
  if (left == 1) return right;
  if (right == 1) return left;
  // Repeated products would otherwise grow exponentially.
  constexpr size_t mostTerms = 256;
  constexpr size_t highestDegree = 32;
  if (left.terms().size() * right.terms().size() > mostTerms ||
      degreeOf(left) + degreeOf(right) > highestDegree)
    return multiplyOut(named(left), named(right));
  return multiplyOut(left, right);
}

void bindIndex(Bindings& bindings, const Expr& variable, const Expr& value) {
  if (const Atom* atom = variable.asAtom()) bindings[atom->name] = value;
}

Expr substitute(const Expr& expr, const Bindings& bindings) {
  if (!expr.hasIndex()) return expr;
  int64_t constant = expr.constant();
  std::vector<Term> terms;
  for (const Term& term : expr.terms()) {
    Expr product = 1;
    for (const AtomPointer& atom : term.factors) product = product * substituteAtom(atom, bindings);
    constant = checkedAdd(constant, checkedMultiply(product.constant(), term.coefficient));
    appendMultiple(terms, product, term.coefficient);
  }
  return recombine({constant, std::move(terms)});
}

int64_t applyAtom(Kind kind, int64_t left, int64_t right) {
  if (kind == Kind::Min) return std::min(left, right);
  if (kind == Kind::Max) return std::max(left, right);
  if (kind == Kind::Broadcast) return left == 1 ? right : left;
  if (right == 0) return 0;
  if (right == -1) return kind == Kind::Mod ? 0 : checkedMultiply(left, -1);
  const bool roundedUp = left % right != 0 && (left < 0) != (right < 0);
  if (kind == Kind::Mod) return left % right + (roundedUp ? right : 0);
  return left / right - (roundedUp ? 1 : 0);
}

int64_t evaluate(const Expr& expr, const SizeValues& sizes) {
  NamedValues known;
  return evaluate(expr, sizes, known);
}

int64_t evaluate(const Expr& expr, const SizeValues& sizes, NamedValues& known) {
  int64_t sum = expr.constant();
  for (const Term& term : expr.terms()) {
    int64_t product = term.coefficient;
    for (const AtomPointer& atom : term.factors)
      product = checkedMultiply(product, evaluateAtom(*atom, sizes, known));
    sum = checkedAdd(sum, product);
  }
  return sum;
}

void forEachVariable(const Expr& expr, const std::function<void(const Atom&)>& visit) {
  for (const AtomPointer& atom : factorsOf(expr)) {
    if (atom->kind == Kind::Size || atom->kind == Kind::Index) {
      visit(*atom);
    } else if (atom->kind == Kind::Named) {
      for (const AtomPointer& size : atom->sizes) visit(*size);
    } else {
      for (const Expr& operand : atom->operands) forEachVariable(operand, visit);
    }
  }
}

std::string toString(const Expr& expr) {
  std::string text;
  for (const Term& term : expr.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 && term.coefficient != -1) factors.push_back(concat(term.coefficient));
    for (const AtomPointer& atom : term.factors) factors.push_back(atomText(*atom));
    const char* sign = term.coefficient == -1 ? "-" : term.coefficient > 0 && !text.empty() ? "+" : "";
    text += sign + join(factors, "*");
  }
  if (text.empty()) return concat(expr.constant());
  return expr.constant() == 0 ? text : concat(text, expr.constant() > 0 ? "+" : "", expr.constant());
}

}  // namespace kiln
