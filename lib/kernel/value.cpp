#include "kiln/kernel/value.h"

#include <algorithm>
#include <limits>

#include "kiln/kernel/program.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

bool accepts(Opcode opcode, ElementType type) {
  using enum Opcode;
  if (opcode == Not || opcode == And || opcode == Or || opcode == Xor) return !isReal(type);
  if (opcode == ShiftLeft || opcode == ShiftRight) return isUnsignedInteger(type);
  if (opcode == Equal || opcode == Min || opcode == Max) return true;
  if (opcode >= IsNan && opcode <= Atanh) return isReal(type);
  return type != ElementType::Bool;
}

void expectType(Opcode opcode, ElementType type) {
  if (!accepts(opcode, type)) throw InputError("it cannot be applied to ", type, " data");
}

void expectSameType(const Value& left, const Value& right) {
  if (left.type() != right.type()) {
    throw InputError("its operands have the types ", left.type(), " and ", right.type(),
                     "; cast one of them");
  }
}

bool isLiteral(const Value& value, double wanted) {
  return value->opcode == Opcode::Constant &&
         castScalar(value->literal, value.type(), ElementType::Float64).real() == wanted;
}

Value applyToOperands(Opcode opcode, const Operand& first, const Operand& second) {
  return apply(opcode, first.beside(second), second.beside(first));
}

}  // namespace

Value::Value(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

ElementType Value::type() const { return node_->type; }

Value literal(ElementType type, Scalar value) {
  return Value({.opcode = Opcode::Constant, .type = arithmeticType(type), .literal = value});
}

Value number(ElementType type, double value) {
  return literal(type, castScalar(Scalar::ofReal(value), ElementType::Float64, arithmeticType(type)));
}

Value indexValue(const Expr& index) {
  if (index.isConstant()) return literal(ElementType::Int64, Scalar::ofInteger(index.constant()));
  return Value({.opcode = Opcode::Index, .type = ElementType::Int64, .indices = {index}});
}

Value elementOf(const std::vector<Expr>& list, const Expr& position) {
  Value value = indexValue(0);
  for (int64_t i = 0; i < std::ssize(list); ++i) value = guard({position - i}, indexValue(list[i]), value);
  return value;
}

Value cast(const Value& value, ElementType type) {
  if (value.type() == type) return value;
  if (value->opcode == Opcode::Constant) return literal(type, castScalar(value->literal, value.type(), type));
  return cast(Value({.opcode = Opcode::Cast, .type = type, .operands = {value}}), arithmeticType(type));
}

Value select(const Value& condition, const Value& whenTrue, const Value& whenFalse) {
  if (condition.type() != ElementType::Bool)
    throw InputError("its condition is ", condition.type(), ", not bool");
  expectSameType(whenTrue, whenFalse);
  if (condition->opcode == Opcode::Constant) return isLiteral(condition, 0) ? whenFalse : whenTrue;
  return Value(
      {.opcode = Opcode::Select, .type = whenTrue.type(), .operands = {condition, whenTrue, whenFalse}});
}

Value guard(Indices nonNegative, const Value& whenTrue, const Value& whenFalse) {
  expectSameType(whenTrue, whenFalse);
  std::erase_if(nonNegative, provablyNonNegative);
  if (nonNegative.empty()) return whenTrue;
  if (std::ranges::any_of(nonNegative, [](const Expr& test) { return provablyLess(test, 0); }))
    return whenFalse;
  return Value({.opcode = Opcode::Guard,
                .type = whenTrue.type(),
                .operands = {whenTrue, whenFalse},
                .indices = std::move(nonNegative)});
}

Value lookup(const Value& position, const Expr& variable, const Value& body) {
  if (position.type() != ElementType::Int64 && position.type() != ElementType::Int32) {
    throw InputError("its indices are ", position.type(), ", not int32 or int64");
  }
  if (variable.isConstant()) return body;
  return Value(
      {.opcode = Opcode::Lookup, .type = body.type(), .operands = {position, body}, .indices = {variable}});
}

Value reduce(Opcode combiner, Indices variables, const Value& body) {
  expectType(combiner, body.type());
  std::erase_if(variables, [](const Expr& variable) { return variable.isConstant(); });
  if (variables.empty()) return body;
  if (product(extentsOf(variables)) == 0) return literal(body.type(), identityOf(combiner, body.type()));
  return Value({.opcode = Opcode::Reduce,
                .type = body.type(),
                .operands = {body},
                .indices = std::move(variables),
                .combiner = combiner});
}

Value search(const Expr& variable, const Value& holds) {
  if (variable.isConstant()) return cast(apply(Opcode::Not, holds), ElementType::Int32);
  return Value(
      {.opcode = Opcode::Search, .type = ElementType::Int32, .operands = {holds}, .indices = {variable}});
}

Value foldWhile(const Expr& variable, const Value& holds, Opcode combiner, const Value& initial,
                const Value& term) {
  if (variable.isConstant()) return select(holds, apply(combiner, initial, term), initial);
  if (extentsOf({variable})[0] == 0) return initial;
  expectSameType(initial, term);
  return Value({.opcode = Opcode::While,
                .type = term.type(),
                .operands = {holds, term, initial},
                .indices = {variable},
                .combiner = combiner});
}

Value wholeStage(const Stage& stage) {
  return Value({.opcode = Opcode::Load,
                .type = arithmeticType(stage.type),
                .indices = Indices(stage.rank()),
                .stage = &stage});
}

Value scatter(const Stage& base, const Indices& parallel, const Indices& ordered, const Value& offset,
              const Value& update, std::optional<Opcode> combiner) {
  const Value whole = wholeStage(base);
  expectSameType(whole, update);
  Node node{.opcode = Opcode::Scatter,
            .type = update.type(),
            .operands = {whole, offset, update},
            .combiner = combiner.value_or(Opcode::Constant)};
  if (combiner) expectType(*combiner, update.type());
  const auto isVariable = [](const Expr& index) { return !index.isConstant(); };
  std::ranges::copy_if(joined(parallel, ordered), std::back_inserter(node.indices), isVariable);
  node.orderedCount = std::ranges::count_if(ordered, isVariable);
  return Value(std::move(node));
}

Value permutation(const Indices& variables, const Value& offset, const Value& update) {
  Node node{.opcode = Opcode::Scatter,
            .type = update.type(),
            .operands = {number(update.type(), 0), offset, update},
            .indices = variables,
            .combiner = Opcode::Constant};
  std::erase(node.indices, Expr(0));
  return Value(std::move(node));
}

Value bitcast(const Value& value, ElementType type) {
  return Value({.opcode = Opcode::Bitcast, .type = type, .operands = {value}});
}

Value contract(Indices variables, const Value& left, const Value& right) {
  const Value term = left * right;
  Value sum = reduce(Opcode::Add, std::move(variables), term);
  if (sum->opcode != Opcode::Reduce || term->opcode != Opcode::Mul) return sum;
  Node node = *sum.get();
  node.isContraction = true;
  return Value(std::move(node));
}

Value apply(Opcode opcode, const Value& operand) {
  expectType(opcode, operand.type());
  return Value({.opcode = opcode,
                .type = opcode == Opcode::IsNan ? ElementType::Bool : operand.type(),
                .operands = {operand}});
}

Value apply(Opcode opcode, const Value& left, const Value& right) {
  expectSameType(left, right);
  expectType(opcode, left.type());
  const bool scales = opcode == Opcode::Mul || opcode == Opcode::Div || opcode == Opcode::Pow;
  if (scales && isLiteral(right, 1)) return left;
  if (opcode == Opcode::Pow && isLiteral(right, 2)) return left * left;
  if (opcode == Opcode::Pow && isLiteral(right, 3)) return left * left * left;
  if (opcode == Opcode::Pow && isLiteral(right, 0.5)) {
    // Unlike their square roots, the powers of -0 and of minus infinity are positive.
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return where(equal(left, -infinity), infinity, abs(sqrt(left)));
  }
  return Value({.opcode = opcode,
                .type = opcode >= Opcode::Equal ? ElementType::Bool : left.type(),
                .operands = {left, right}});
}

Indices inside(const Indices& position, const Shape& shape) {
  Indices conditions = position;
  for (size_t axis = 0; axis < shape.size(); ++axis) conditions.push_back(shape[axis] - 1 - position[axis]);
  return conditions;
}

Scalar identityOf(Opcode combiner, ElementType type) {
  if (combiner == Opcode::Max) return lowestScalar(type);
  if (combiner == Opcode::Min) return highestScalar(type);
  return number(type, combiner == Opcode::Mul ? 1 : 0)->literal;
}

Value operator+(const Operand& left, const Operand& right) {
  return applyToOperands(Opcode::Add, left, right);
}
Value operator-(const Operand& left, const Operand& right) {
  return applyToOperands(Opcode::Sub, left, right);
}
Value operator*(const Operand& left, const Operand& right) {
  return applyToOperands(Opcode::Mul, left, right);
}
Value operator/(const Operand& left, const Operand& right) {
  return applyToOperands(Opcode::Div, left, right);
}
Value less(const Operand& left, const Operand& right) { return applyToOperands(Opcode::Less, left, right); }
Value equal(const Operand& left, const Operand& right) { return applyToOperands(Opcode::Equal, left, right); }
Value lessEqual(const Operand& left, const Operand& right) {
  return applyToOperands(Opcode::LessEqual, left, right);
}

Value where(const Value& condition, const Operand& whenTrue, const Operand& whenFalse) {
  return select(condition, whenTrue.beside(whenFalse), whenFalse.beside(whenTrue));
}

Value clip(const Value& value, const Operand& low, const Operand& high) {
  const Value raised = where(less(value, low), low, value);
  return where(less(high, raised), high, raised);
}

}  // namespace kiln
