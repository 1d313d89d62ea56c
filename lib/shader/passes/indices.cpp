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
  IndexLowering(Shader& shader, const Target& target, const std::vector<Expr>& growingSizes)
      : shader_(shader), target_(target), growingSizes_(growingSizes) {}

  std::optional<Id> operator()(Builder& b, const Instruction& instruction) {
    if (instruction.op == Op::Bind) {
      if (instruction.name.starts_with(lateMark)) ownSizes_.push_back(Expr::size(instruction.name));
      return variables_[instruction.name] = instruction.operands[0];
    }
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
    if (atom->kind == Kind::Index || std::ranges::count(ownSizes_, Expr(atom)) > 0)
      return variables_.at(atom->name);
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

  static bool mentionsAny(const Expr& expr, const std::vector<Expr>& sizes) {
    return std::ranges::any_of(sizes, [&](const Expr& size) { return expr.mentions(size); });
  }

  bool hostCanPass(const Expr& size) const {
    const std::vector<Expr> passed = joined(shader_.sizes, shader_.table);
    return !mentionsAny(size, ownSizes_) &&
           (std::ssize(passed) < mostDerivedSizes || std::ranges::count(passed, size) > 0);
  }

  Id fromHost(Builder& b, const Expr& size) {
    constexpr int64_t sizeAndTableAddress = 4 + 8;
    const bool isFull =
        shader_.pushConstantBytes(target_) + sizeAndTableAddress > target_.mostPushConstantBytes;
    const bool isInTable =
        std::ranges::count(shader_.sizes, size) == 0 && (isFull || mentionsAny(size, growingSizes_));
    std::vector<Expr>& list = isInTable ? shader_.table : shader_.sizes;
    const auto place = static_cast<int32_t>(std::ranges::find(list, size) - list.begin());
    if (place == std::ssize(list)) list.push_back(size);
    return b.add({.op = isInTable ? Op::TableSize : Op::Size, .number = place});
  }

  Shader& shader_;
  const Target& target_;
  const std::vector<Expr>& growingSizes_;
  std::vector<Expr> ownSizes_;  ///< those that the shader sets itself, such as the counter of a loop
  std::unordered_map<std::string, Id> variables_;
};

}  // namespace

void lowerIndices(Shader& shader, const Target& target, const std::vector<Expr>& growingSizes) {
  rewrite(shader, target, IndexLowering(shader, target, growingSizes));
  if (!shader.table.empty()) shader.arrays.push_back({Array::Space::Sizes, Int32, std::ssize(shader.table)});
}

}  // namespace kiln::shader
