#include <algorithm>

#include "lib/expr/named_sizes.h"
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

/// The host works out what depends on sizes alone, until an unrolled loop threatens to use up the push
/// constants.
constexpr int64_t mostDerivedSizes = 12;

class IndexLowering {
 public:
  IndexLowering(bool spillsSizes, std::vector<Expr> sizes)
      : spillsSizes_(spillsSizes), sizes_(std::move(sizes)) {}

  std::optional<Id> operator()(Builder& b, const Instruction& instruction) {
    if (instruction.op == Op::Bind) return variables_[instruction.name] = instruction.operands[0];
    if (instruction.op == Op::Index) return polynomial(b, instruction.expr, instruction.type.element);
    if (instruction.op == Op::NonNegative)
      return b.apply(LessEqual, {b.integer(0), polynomial(b, instruction.expr)});
    return std::nullopt;
  }

 private:
  Id polynomial(Builder& b, const Expr& expr, ElementType type = Int32) {
    const auto combine = [&](Opcode opcode, Id& total, Id operand) {
      total = total ? b.apply(opcode, {total, operand}) : operand;
    };
    Id sum;
    for (const Term& term : expr.terms()) {
      Id product;
      for (const AtomPointer& factor : term.factors)
        combine(Mul, product, b.convert(valueOf(b, factor), type));
      if (term.coefficient != 1) combine(Mul, product, b.constant(type, Scalar::ofInteger(term.coefficient)));
      combine(Add, sum, product);
    }
    if (expr.constant() != 0 || !sum) combine(Add, sum, b.constant(type, Scalar::ofInteger(expr.constant())));
    return sum;
  }

  Id valueOf(Builder& b, const AtomPointer& atom) {
    using Kind = Atom::Kind;
    if (atom->kind == Kind::Index) return variables_.at(atom->name);
    if (isComputedOnHost(*atom) || (!atom->hasIndex && hostCanPass(Expr(atom))))
      return fromHost(b, Expr(atom));
    const Id left = polynomial(b, atom->operands[0]);
    const Id right = polynomial(b, atom->operands[1]);
    if (atom->kind == Kind::Min || atom->kind == Kind::Max)
      return b.apply(atom->kind == Kind::Min ? Min : Max, {left, right});

    const bool isQuotient = atom->kind == Kind::FloorDiv;
    if (!provablyNonNegative(atom->operands[0]) || !provablyNonNegative(atom->operands[1]))
      return b.call(isQuotient ? "floorDiv" : "floorMod", Int32, {left, right});
    if (const Id multiplier = multiplierFor(b, *atom)) {
      const Id quotient = b.call("quotientBy", Int32, {left, right, multiplier});
      return isQuotient ? quotient : b.apply(Sub, {left, b.apply(Mul, {quotient, right})});
    }
    const Ids words{b.convert(left, Uint32), b.convert(right, Uint32)};
    return b.convert(isQuotient ? b.apply(Div, words) : b.add({Op::Modulo, Uint32, words}), Int32);
  }

  /// Devices divide slowly. With m = (2^31 - 1) / d from the host, n * m / 2^31 is n / d or one less.
  Id multiplierFor(Builder& b, const Atom& division) {
    const Expr& divisor = division.operands[1];
    if (divisor.isConstant() || divisor.hasIndex() || !division.hasIndex) return {};
    const Expr multiplier = floorDiv(INT32_MAX, max(divisor, 1));
    return hostCanPass(multiplier) ? polynomial(b, multiplier) : Id();
  }

  bool hostCanPass(const Expr& size) const {
    return std::ssize(sizes_) < mostDerivedSizes || std::ranges::count(sizes_, size) > 0;
  }

  Id fromHost(Builder& b, const Expr& size) {
    const auto place = static_cast<int32_t>(std::ranges::find(sizes_, size) - sizes_.begin());
    const bool isSpilled = spillsSizes_ && place >= mostDerivedSizes;
    Shader& shader = b.shader();
    if (place == std::ssize(sizes_)) {
      sizes_.push_back(size);
      (isSpilled ? shader.spilledSizes : shader.sizes).push_back(size);
    }
    if (!isSpilled) return b.add({.op = Op::Size, .number = place});
    if (!table_) table_ = b.addArray({Array::Space::Sizes, Int32});
    shader.arrays[*table_].count = std::ssize(shader.spilledSizes);
    return b.load(b.array(*table_), Int32, place - mostDerivedSizes);
  }

  bool spillsSizes_;
  std::vector<Expr> sizes_;  ///< those in push constants, and then those that are spilled
  std::optional<int> table_;
  std::unordered_map<std::string, Id> variables_;
};

}  // namespace

void lowerIndices(Shader& shader, const Target& target, bool spillsSizes) {
  rewrite(shader, target, IndexLowering(spillsSizes, shader.sizes));
}

}  // namespace kiln::shader
