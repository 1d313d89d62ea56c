#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum ElementType;

/// The counter goes from `first` to `counter * factor + increment`, while it is below `limit`.
Stages runPasses(OpBuilder& op, Stages states, int64_t first, const Expr& limit, int64_t factor,
                 int64_t increment, const Pass& pass) {
  if (limit.isConstant() && (factor > 1 || limit.constant() <= 1)) {
    for (int64_t counter = first; counter < limit.constant(); counter = counter * factor + increment)
      states = pass(states, counter);
    return states;
  }
  Program& program = op.program();
  Stages places;
  for (const Stage* state : states) places.push_back(&program.input(state->type, state->shape));
  const auto store = [&](Stages values) {
    for (const Stage*& value : values) value = &program.pin(*value);
    for (size_t i = 0; i < places.size(); ++i) program.copy(*values[i], *places[i]);
  };
  const Expr counter = op.newSize();
  store(states);
  program.set({counter}, {first});
  const size_t top = program.segment();
  const size_t toEnd = program.jumpIf(max(counter + 1 - limit, 0));
  store(pass(places, counter));
  program.set({counter}, {min(counter * factor + increment, limit)});
  program.jumpIf(1, top);
  program.land(toEnd);
  return places;
}

Value isBelow(const Value& left, const Value& right) {
  if (left.type() == Bool) return both(negated(left), right);
  if (!isReal(left.type())) return less(left, right);
  return either(less(left, right), both(apply(Opcode::IsNan, right), negated(apply(Opcode::IsNan, left))));
}

/// Merges sorted runs of `width` in pairs. Each output searches for how many before it come from the left
/// run.
const Stage& mergeRuns(OpBuilder& op, const Stage& order, const Stage& keys, bool descending,
                       const Expr& width) {
  const Expr& length = order.shape.back();
  return op.compute(Int32, order.shape, [&](const Indices& at) {
    const Indices row = sublist(at, 0, at.size() - 1);
    const Expr place = mod(at.back(), 2 * width);
    const Expr start = at.back() - place;
    const Expr leftCount = min(length - start, width);
    const Expr rightCount = clamp(length - start - width, 0, width);
    const auto entry = [&](const Expr& offset) {
      return order(joined(row, {clamp(start + offset, 0, length - 1)}));
    };
    const auto rightComesFirst = [&](const Expr& left, const Expr& right) {
      const Value leftKey = loadAtOffset(op, keys, row, entry(left));
      const Value rightKey = loadAtOffset(op, keys, row, entry(width + right));
      const Value compared = descending ? isBelow(leftKey, rightKey) : isBelow(rightKey, leftKey);
      return guard({leftCount - 1 - left, right}, guard({rightCount - 1 - right}, compared, number(Bool, 0)),
                   number(Bool, 1));
    };
    const Expr trial = op.program().index(width);
    return atPosition(
        op, search(trial, rightComesFirst(trial, place - trial - 1)), width + 1, [&](const Expr& left) {
          return select(rightComesFirst(left, place - left), entry(width + place - left), entry(left));
        });
  });
}

}  // namespace

Stages repeat(OpBuilder& op, const Stages& initial, const Expr& count, const Pass& pass) {
  return runPasses(op, initial, 0, count, 1, 1, pass);
}

Stages repeatDoubling(OpBuilder& op, const Stages& initial, const Expr& limit, const Pass& pass) {
  return runPasses(op, initial, 1, limit, 2, 0, pass);
}

// After the pass with a stride of s, each element holds the fold of the `radix * s` that end with it.
const Stage& foldPrefixes(OpBuilder& op, const Stage& x, size_t axis, Opcode combiner) {
  constexpr int64_t radix = 16;
  const Expr& length = x.shape[axis];
  const ElementType wide = arithmeticType(x.type);
  const Pass pass = [&](const Stages& states, const Expr& stride) -> Stages {
    return {&op.compute(wide, x.shape, [&](const Indices& at) {
      const int64_t count = length.isConstant() ? std::min(ceilDiv(length, stride).constant(), radix) : radix;
      const Expr step = op.program().index(count);
      const Expr source = at[axis] - (count - 1 - step) * stride;
      return reduce(combiner, {step},
                    guard({source}, (*states[0])(replaced(at, axis, source)),
                          literal(wide, identityOf(combiner, wide))));
    })};
  };
  return *runPasses(op, {&op.compute(wide, x.shape, std::cref(x))}, 1, length, radix, 0, pass)[0];
}

const Stage& unsortedOrder(OpBuilder& op, const Shape& shape) {
  return op.compute(Int32, shape, [](const Indices& at) { return asInt32(at.back()); });
}

const Stage& sortOrder(OpBuilder& op, const Stage& order, const Stage& keys, bool descending) {
  const Pass pass = [&](const Stages& states, const Expr& width) -> Stages {
    return {&mergeRuns(op, *states[0], keys, descending, width)};
  };
  return *repeatDoubling(op, {&order}, order.shape.back(), pass)[0];
}

const Stage& positionsWhere(OpBuilder& op, const Expr& length,
                            const std::function<Value(const Expr&)>& flag) {
  const Stage& ones =
      op.compute(Int32, {length}, [&](const Indices& at) { return cast(flag(at[0]), Int32); });
  const Stage& counts = foldPrefixes(op, ones, 0, Opcode::Add);
  const Stage& total = op.compute(
      Int32, {}, [&](const Indices&) { return guard({length - 1}, counts({length - 1}), number(Int32, 0)); });
  return op.compute(Int32, length == 0 ? Shape{0} : op.readBack(total), [&](const Indices& at) {
    const Expr trial = op.program().index(length);
    return search(trial, less(asInt32(at[0]), counts({trial})));
  });
}

}  // namespace kiln::ops
