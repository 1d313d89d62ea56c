#include "kiln/kernel/symbolic.h"

#include <unordered_map>

#include "kiln/kernel/traversal.h"
#include "kiln/support/error.h"
#include "lib/expr/float_sizes.h"
#include "lib/expr/wrapping.h"

namespace kiln {
namespace {

constexpr int64_t mostElements = 64;

using Maybe = std::optional<Expr>;

bool isSmall(const Shape& shape) {
  const Expr count = product(shape);
  return isStatic(shape) && count.constant() <= mostElements;
}

/// Narrower and unsigned types wrap at values that ordinary sizes reach, so they are left to the device.
bool carriesSizes(ElementType type) {
  using enum ElementType;
  return type == Int64 || type == Int32 || type == Bool || type == Float32;
}

Expr toExpr(ElementType type, Scalar value) {
  return isReal(type) ? bitsOfFloat(static_cast<float>(value.real())) : value.integer();
}

// Truth is 0 or 1.
Expr isPositive(const Expr& value) { return clamp(value, 0, 1); }
Expr isNonZero(const Expr& value) { return isPositive(value) + isPositive(-value); }

Expr magnitude(const Expr& value) { return max(value, -value); }

Expr truncatedQuotient(const Expr& dividend, const Expr& divisor) {
  const Expr by = magnitude(divisor);
  return (floorDiv(max(dividend, 0), by) - floorDiv(max(-dividend, 0), by)) * (1 - 2 * isPositive(-divisor));
}

Expr truncatedRemainder(const Expr& dividend, const Expr& divisor) {
  return mod(max(dividend, 0), magnitude(divisor)) - mod(max(-dividend, 0), magnitude(divisor));
}

/// `type` is that of the result.
Maybe applyToFloats(Opcode opcode, ElementType type, const Expr& x, const Expr& y) {
  using enum Opcode;
  const auto areEqual = [](const Expr& a, const Expr& b) {
    return min(floatOperation("float_less_equal", {a, b}), floatOperation("float_less_equal", {b, a}));
  };
  const auto negated = [&] { return floatOperation("float_mul", {x, bitsOfFloat(-1)}); };
  switch (opcode) {
    case Cast:
      if (type == ElementType::Bool) return 1 - areEqual(x, bitsOfFloat(0));
      return type == ElementType::Int64 ? floatOperation("to_integer", {x})
                                        : clamp(floatOperation("to_integer", {x}), INT32_MIN, INT32_MAX);
    case Neg: return negated();
    case Abs: return max(x, negated());  // the bits of a negative float are a negative integer
    case Floor: return floatOperation("float_floor", {x});
    case Ceil: return floatOperation("float_ceil", {x});
    case Round: return floatOperation("float_round", {x});
    case Sqrt: return floatOperation("float_sqrt", {x});
    case Add: return floatOperation("float_add", {x, y});
    case Sub: return floatOperation("float_sub", {x, y});
    case Mul: return floatOperation("float_mul", {x, y});
    case Div: return floatOperation("float_div", {x, y});
    case Min: return floatOperation("float_min", {x, y});
    case Max: return floatOperation("float_max", {x, y});
    case Equal: return areEqual(x, y);
    case Less: return floatOperation("float_less", {x, y});
    case LessEqual: return floatOperation("float_less_equal", {x, y});
    default: return std::nullopt;
  }
}

/// `value` is the node that applies `opcode`, or that reduces with it.
Maybe applyToExprs(Opcode opcode, const Value& value, const Expr& x, const Expr& y) {
  using enum Opcode;
  const ElementType type = value.type();
  if (isReal(value->operands[0].type())) return applyToFloats(opcode, type, x, y);
  if (isReal(type)) return opcode == Cast ? floatOperation("to_float", {x}) : Maybe();
  const bool logical = type == ElementType::Bool;
  const int bits = bitSize(type);
  switch (opcode) {
    case Cast: return logical ? isNonZero(x) : bits == 64 ? x : wrapped(x, bits);
    case Neg: return wrapped(-x, bits);
    case Abs: return provablyNonNegative(x) ? x : wrapped(magnitude(x), bits);
    case Add: return wrapped(x + y, bits);
    case Sub: return wrapped(x - y, bits);
    case Mul: return wrapped(x * y, bits);
    case Div:
      return provablyNonNegative(y) ? truncatedQuotient(x, y) : wrapped(truncatedQuotient(x, y), bits);
    case Remainder: return truncatedRemainder(x, y);
    case Min: return min(x, y);
    case Max: return max(x, y);
    case Equal: return 1 - isNonZero(x - y);
    case Less: return isPositive(y - x);
    case LessEqual: return isPositive(y - x + 1);
    case Not: return logical ? 1 - x : Maybe();
    case And: return logical ? min(x, y) : Maybe();
    case Or: return logical ? max(x, y) : Maybe();
    case Xor: return logical ? isNonZero(x - y) : Maybe();
    default: return std::nullopt;
  }
}

/// Evaluates values whose free variables have all been substituted.
class Interpreter {
 public:
  /// It gives up when `stepsLeft` runs out.
  explicit Interpreter(int64_t& stepsLeft) : stepsLeft_(stepsLeft) {}

  Maybe evaluate(const Value& value) {
    const auto found = known_.find(value.get());
    if (found != known_.end()) return found->second;
    Maybe result = carriesSizes(value.type()) && --stepsLeft_ > 0 ? compute(value) : std::nullopt;
    if (result && result->isConstant() && !isReal(value.type())) {
      result = narrowScalar(value.type(), Scalar::ofInteger(result->constant())).integer();
    }
    return known_[value.get()] = result;
  }

  Maybe load(const Stage& stage, const Indices& position) {
    if (isReal(stage.type) && !carriesSizes(stage.type)) return std::nullopt;
    if (stage.body && !stage.elements) return Interpreter(stepsLeft_).evaluate(bodyAt(stage, position));
    if (!isStatic(position) || (!stage.data && !stage.elements)) return std::nullopt;
    const int64_t offset = flatten(position, stage.shape).constant();
    if (offset < 0 || offset >= product(stage.shape).constant()) return std::nullopt;
    return stage.elements ? stage.elements->at(offset) : toExpr(stage.type, stage.data->at(offset));
  }

 private:
  Maybe choose(const Maybe& condition, const Value& whenTrue, const Value& whenFalse) {
    if (!condition) return std::nullopt;
    if (condition->isConstant()) return evaluate(*condition == 0 ? whenFalse : whenTrue);
    const Maybe first = evaluate(whenTrue);
    const Maybe second = evaluate(whenFalse);
    return first && second ? *second + *condition * (*first - *second) : Maybe();
  }

  Maybe evaluateAt(const Value& body, const Indices& variables, const Indices& position) {
    Bindings bindings;
    bindIndices(bindings, variables, position);
    return Interpreter(stepsLeft_).evaluate(substitute(body, bindings));
  }

  Maybe reduced(const Value& value) {
    const Shape extents = extentsOf(value->indices);
    if (!isSmall(extents)) return std::nullopt;
    Maybe total;
    for (int64_t i = 0; i < product(extents).constant(); ++i) {
      const Maybe step = evaluateAt(value->operands[0], value->indices, unflatten(i, extents));
      total = step && total ? applyToExprs(value->combiner, value, *total, *step) : step;
      if (!total) break;
    }
    return total;
  }

  Maybe compute(const Value& value) {
    const std::vector<Value>& operands = value->operands;
    switch (value->opcode) {
      case Opcode::Constant: return toExpr(value.type(), value->literal);
      case Opcode::Index: return value->indices[0];
      case Opcode::Load: return load(*value->stage, value->indices);
      case Opcode::Reduce: return reduced(value);
      case Opcode::Select: return choose(evaluate(operands[0]), operands[1], operands[2]);
      case Opcode::Guard: {
        Expr holds = 1;
        for (const Expr& condition : value->indices) holds = min(holds, isPositive(condition + 1));
        return choose(holds, operands[0], operands[1]);
      }
      case Opcode::Lookup: {
        const Maybe position = evaluate(operands[0]);
        if (!position) return std::nullopt;
        return evaluateAt(operands[1], value->indices,
                          {clamp(*position, 0, extentsOf(value->indices)[0] - 1)});
      }
      case Opcode::Search:
      case Opcode::While:
      case Opcode::Scatter:
      case Opcode::PluginCode: return std::nullopt;
      default: {
        const Maybe first = evaluate(operands.front());
        const Maybe last = first ? evaluate(operands.back()) : std::nullopt;
        return first && last ? applyToExprs(value->opcode, value, *first, *last) : std::nullopt;
      }
    }
  }

  int64_t& stepsLeft_;
  std::unordered_map<const Node*, Maybe> known_;
};

}  // namespace

std::optional<Expr> evaluateSymbolically(const Stage& stage, const Indices& position, int64_t mostSteps) {
  try {
    return Interpreter(mostSteps).load(stage, position);
  } catch (const InputError&) {
    return std::nullopt;  // it overflows as an expression, but wraps properly as data
  }
}

std::optional<std::vector<Expr>> evaluateSymbolically(const Stage& stage) {
  if (!carriesSizes(stage.type) || !isSmall(stage.shape)) return std::nullopt;
  std::vector<Expr> elements;
  for (int64_t i = 0; i < product(stage.shape).constant(); ++i) {
    const Maybe element = evaluateSymbolically(stage, unflatten(i, stage.shape), INT64_MAX);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace kiln
