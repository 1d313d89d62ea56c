#include "lib/schedule/emit/emitter.h"

#include <algorithm>
#include <unordered_set>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/loops.h"

namespace kiln::codegen {

using enum ElementType;

Point Point::with(const Indices& variables, const Indices& values) const {
  Point point{bindings, activity};
  bindIndices(point.bindings, variables, values);
  return point;
}

Point Point::inside(const Indices& variables, const Indices& values) const {
  Point point = with(variables, values);
  point.known = known;
  return point;
}

Emitter::Emitter(Builder& builder, Tensors& tensors, const Stage& kernel)
    : b_(builder), tensors_(tensors), kernel_(kernel) {}

Id Emitter::emit(const Value& value, Point& point) {
  for (const auto* values : {&point.known, &defined_}) {
    if (const auto found = values->find(value.get()); found != values->end()) return found->second;
  }
  const Id id = b_.cast(compute(value, point), value.type(), value->roundedTo.value_or(value.type()));
  return point.known[value.get()] = id;
}

Id Emitter::emitOrZero(const Value& value, Point& point) {
  const Id id = emit(value, point);
  return b_.select(point.activity.exists, id, b_.zero(b_[id].type));
}

void Emitter::defineWhatFollows() {
  const auto isDefined = [&](const Value& node) {
    return node->opcode == Opcode::Constant || defined_.contains(node.get());
  };
  for (const Value& node : nodesOf(kernel_.body)) {
    const bool isSize = node->opcode == Opcode::Index && !node->indices[0].hasIndex();
    if (isSize ||
        (node->indices.empty() && !node->operands.empty() && std::ranges::all_of(node->operands, isDefined)))
      define(node, emitAt(node, {}));
  }
}

Id Emitter::emitGuard(const Value& value, Point& point) {
  const Value& taken = value->operands[0];
  const Value& other = value->operands[1];
  const Indices tests = substitute(value->indices, point.bindings);
  if (std::ranges::any_of(tests, [](const Expr& test) { return provablyLess(test, 0); }))
    return emit(other, point);
  const Id condition = b_.condition(tests);
  if (!condition) return emit(taken, point);

  // Padding does not branch: the loads are made safe, and the result is chosen afterwards.
  if (other->opcode == Opcode::Constant) {
    Point guarded{point.bindings, point.activity};
    guarded.activity.guard = b_.both(point.activity.guard, condition);
    const Id inside = emit(taken, guarded);
    if (taken->opcode == Opcode::Load && other->literal.integer() == 0) return inside;
    return b_.select(condition, inside, emit(other, point));
  }

  const Variable result = b_.declare(b_.zero(value.type()));
  const auto take = [&](const Value& side) {
    b_.assign(result, emitAt(side, {point.bindings, point.activity}));
  };
  b_.when(condition, [&] { take(taken); }, [&] { take(other); });
  return b_.read(result);
}

Id Emitter::emitLookup(const Value& value, Point& point) {
  const Id position = emit(value->operands[0], point);
  const Expr count = extentsOf(value->indices)[0];
  const ElementType type = value->operands[0].type();
  const Id capped = b_.apply(Opcode::Min, {position, b_.cast(b_.index(count - 1), Int32, type)});
  const Id clamped = b_.cast(b_.apply(Opcode::Max, {capped, b_.zero(type)}), type, Int32);
  Point inner = point.inside(value->indices, {b_.bind(clamped, count)});
  // An axis that turns out to be empty has no position to clamp to.
  inner.activity.guard = b_.both(inner.activity.guard, b_.condition({count - 1}));
  return emit(value->operands[1], inner);
}

// What is under a guard or a lookup may be out of bounds anywhere else, so it stays there.
void Emitter::hoist(const Value& value, const Indices& variables, Point& point) {
  std::unordered_set<const Node*> seen;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (!seen.insert(node.get()).second) continue;
    if (std::ranges::none_of(variables, [&](const Expr& variable) { return mentions(node, variable); })) {
      emit(node, point);
    } else if (node->indices.empty()) {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    } else if (node->opcode == Opcode::Lookup) {
      pending.push_back(node->operands[0]);
    }
  }
}

Id Emitter::emitWhile(const Value& value, Point& point) {
  hoist(value->operands[0], value->indices, point);
  hoist(value->operands[1], value->indices, point);
  const Variable total = b_.declare(emit(value->operands[2], point));
  const Value& condition = value->operands[0];
  const bool mayStopLater = mentions(condition, value->indices[0]);
  b_.when(mayStopLater ? Id() : emit(condition, point), [&] {
    emitLoop(b_, extentsOf(value->indices)[0], [&](const Expr& step) {
      Point inner = point.inside(value->indices, {step});
      if (mayStopLater)
        b_.when(b_.apply(Opcode::Not, {emit(condition, inner)}), [&] { b_.add({shader::Op::Break}); });
      const Id term = emit(value->operands[1], inner);
      b_.assign(total, b_.apply(value->combiner, value.type(), {b_.read(total), term}));
    });
  });
  return b_.read(total);
}

Id Emitter::emitSearch(const Value& value, Point& point) {
  using enum Opcode;
  hoist(value->operands[0], value->indices, point);
  const Expr count = extentsOf(value->indices)[0];
  const Variable low = b_.declare(b_.integer(0));
  const Variable high = b_.declare(b_.index(count));
  b_.block({shader::Op::Loop}, [&](Id) {
    const Id first = b_.read(low);
    const Id last = b_.read(high);
    b_.when(b_.apply(LessEqual, {last, first}), [&] { b_.add({shader::Op::Break}); });
    const Id middle = b_.apply(Add, {first, b_.apply(Div, {b_.apply(Sub, {last, first}), b_.integer(2)})});
    const Id holds = emitAt(value->operands[0], point.inside(value->indices, {b_.bind(middle, count)}));
    b_.assign(high, b_.select(holds, middle, last));
    b_.assign(low, b_.select(holds, first, b_.apply(Add, {middle, b_.integer(1)})));
  });
  return b_.read(low);
}

Id Emitter::compute(const Value& value, Point& point) {
  switch (value->opcode) {
    case Opcode::Constant: return b_.constant(value.type(), value->literal);
    case Opcode::Index: return b_.longIndex(substitute(value->indices[0], point.bindings));
    case Opcode::Load:
      return tensors_.load(*value->stage, substitute(value->indices, point.bindings), point.activity);
    case Opcode::Guard: return emitGuard(value, point);
    case Opcode::Lookup: return emitLookup(value, point);
    case Opcode::Search: return emitSearch(value, point);
    case Opcode::While: return emitWhile(value, point);
    case Opcode::Reduce: {
      std::vector<Point> alone{point};
      emitReduction(value, alone);
      return alone[0].known.at(value.get());
    }
    default: break;
  }
  Ids operands;
  for (const Value& operand : value->operands) operands.push_back(emit(operand, point));
  const ElementType type = value->operands[0].type();
  if (value->opcode == Opcode::Cast) return b_.cast(operands[0], type, value.type());
  if (value->opcode == Opcode::Bitcast) return b_.bitcast(operands[0], value.type());
  if (value->opcode == Opcode::Select) return b_.select(operands[0], operands[1], operands[2]);
  return b_.apply(value->opcode, type, operands, isReal(type) && operands.size() == 2);
}

Variable Emitter::declareAccumulator(const Value& reduction) {
  return b_.declare(b_.constant(reduction.type(), identityOf(reduction->combiner, reduction.type())));
}

void Emitter::accumulate(const Value& reduction, Variable accumulator, Id term) {
  b_.assign(accumulator, b_.apply(reduction->combiner, reduction.type(), {b_.read(accumulator), term}));
}

Variable Emitter::declareSum(const Value& reduction) {
  const Target& target = b_.target();
  const bool isHalf = target.hasHalfPartials && kernel_.isHalfProduct && target.allows("shaderFloat16");
  return isHalf ? b_.declare(b_.convert(b_.zero(Float32), Float16)) : declareAccumulator(reduction);
}

void Emitter::multiplyAdd(Variable sum, Id left, Id right) {
  const ElementType type = b_[sum.id].type.element;
  b_.assign(sum,
            b_.add({shader::Op::Fma, type, {b_.convert(left, type), b_.convert(right, type), b_.read(sum)}}));
}

Id Emitter::finishSum(Variable sum) {
  return b_.convert(b_.read(sum), shader::registerType(b_[sum.id].type.element));
}

void Emitter::keepInStep(const std::vector<Variable>& sums) {
  Ids variables;
  for (const Variable sum : sums) {
    if (b_[sum.id].type.element == Float32) variables.push_back(sum.id);
  }
  b_.add({.op = shader::Op::KeepInStep, .operands = variables});
}

void Emitter::emitReduction(const Value& reduction, std::vector<Point>& points) {
  // The budget is in multiply-adds, so a costlier term is unrolled less.
  const int64_t cost = reduction->isContraction ? 1 : 2 * std::ssize(nodesOf(reduction->operands[0]));
  emitReduction(reduction, points,
                b_.target().unrollBudget / (cost * std::max<int64_t>(std::ssize(points), 4)));
}

void Emitter::emitReduction(const Value& reduction, std::vector<Point>& points, int64_t mostSteps) {
  const Value& term = reduction->operands[0];
  const bool isMatmul = reduction->isContraction && isReal(reduction.type());
  std::vector<Variable> totals;
  for (size_t i = 0; i < points.size(); ++i)
    totals.push_back(isMatmul ? declareSum(reduction) : declareAccumulator(reduction));

  // With no loop left around a long matmul, LLVM can take a minute over the one basic block.
  constexpr int64_t longestWithoutLoop = 32;
  if (const Expr steps = termCount(reduction); steps.isConstant() && steps.constant() > longestWithoutLoop) {
    mostSteps = std::min(mostSteps, steps.constant() / 2);
  }
  bool isInStep = false;
  const auto tie = [&] {
    if (isMatmul) keepInStep(totals);
    isInStep = true;
  };
  const auto addStep = [&](const Indices& step) {
    isInStep = false;
    for (size_t i = 0; i < points.size(); ++i) {
      Point point = points[i].with(reduction->indices, step);
      if (isMatmul) {
        const Id right = emit(term->operands[1], point);
        multiplyAdd(totals[i], emit(term->operands[0], point), right);
      } else {
        accumulate(reduction, totals[i], emit(term, point));
      }
    }
  };
  emitLoops(b_, extentsOf(reduction->indices), mostSteps, addStep, tie);
  if (!isInStep) tie();
  for (size_t i = 0; i < points.size(); ++i) points[i].known[reduction.get()] = finishSum(totals[i]);
}

void Emitter::emitResult(Point& point, Id condition) {
  tensors_.store(substitute(kernel_.axes, point.bindings), emit(kernel_.body, point), condition);
}

void Emitter::emitResults(std::vector<Point>& points) {
  for (Point& point : points) emitResult(point, b_.both(point.activity.exists, point.activity.isUseful));
}

void Emitter::emitResultsApart(std::vector<Point>& points) {
  b_.block({shader::Op::Apart}, [&](Id) { emitResults(points); });
}

}  // namespace kiln::codegen
