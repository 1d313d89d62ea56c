#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

constexpr int64_t radix = 16;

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
    for (const Stage*& value : values) {
      if (!value->isPinned) value = &program.pin(*value);
    }
    for (size_t i = 0; i < places.size(); ++i) program.copy(*values[i], *places[i]);
  };
  const Expr counter = op.newSize();
  store(states);
  program.set({counter}, {first});
  const size_t top = program.segment();
  const size_t toEnd = program.jumpIf(max(counter + 1 - limit, 0));
  store(pass(places, counter));
  program.set({counter}, {min(counter * factor + increment, limit)});
  const size_t back = program.jumpIf(1, top);
  program.land(toEnd);
  if (factor == 1) program.describeLoop({toEnd, back, counter, limit});
  return places;
}

// After the pass with a stride of s, each element holds the fold of the `radix * s` that end with it.
const Stage& foldByStrides(OpBuilder& op, const Stage& x, size_t axis, Opcode combiner) {
  const Expr& length = x.shape[axis];
  const Pass pass = [&](const Stages& states, const Expr& stride) -> Stages {
    return {&op.compute(x.type, x.shape, [&](const Indices& at) {
      const int64_t count = length.isConstant() ? std::min(ceilDiv(length, stride).constant(), radix) : radix;
      const Expr step = op.program().index(count);
      const Expr source = at[axis] - (count - 1 - step) * stride;
      return reduce(combiner, {step},
                    guard({source}, (*states[0])(replaced(at, axis, source)),
                          literal(x.type, identityOf(combiner, x.type))));
    })};
  };
  return *repeatGrowing(op, {&x}, 1, radix, length, pass)[0];
}

}  // namespace

Stages repeat(OpBuilder& op, const Stages& initial, const Expr& count, const Pass& pass) {
  return runPasses(op, initial, 0, count, 1, 1, pass);
}

Stages repeatGrowing(OpBuilder& op, const Stages& initial, int64_t first, int64_t factor, const Expr& limit,
                     const Pass& pass) {
  return runPasses(op, initial, first, limit, factor, 0, pass);
}

// A long axis is cut into runs, and only their totals go through all the passes.
const Stage& foldPrefixes(OpBuilder& op, const Stage& x, size_t axis, Opcode combiner) {
  const Expr& length = x.shape[axis];
  const ElementType wide = arithmeticType(x.type);
  const Stage& terms = op.compute(wide, x.shape, std::cref(x));
  if (provablyLess(length, radix * radix * radix + 1)) return foldByStrides(op, terms, axis, combiner);

  const Value identity = literal(wide, identityOf(combiner, wide));
  const Stage& totals =
      op.compute(wide, replaced(x.shape, axis, floorDiv(length, radix)), [&](const Indices& at) {
        const Expr step = op.program().index(radix);
        return reduce(combiner, {step}, terms(replaced(at, axis, at[axis] * radix + step)));
      });
  const Stage& before = foldByStrides(op, totals, axis, combiner);
  return op.compute(wide, x.shape, [&](const Indices& at) {
    const Expr run = floorDiv(at[axis], radix);
    // As a reduction, this would be shared out among invocations, which costs more than its few terms.
    Value fold = guard({run - 1}, before(replaced(at, axis, run - 1)), identity);
    for (int64_t step = 0; step < radix; ++step) {
      const Value term = terms(replaced(at, axis, min(run * radix + step, length - 1)));
      fold = select(less(asInt32(mod(at[axis], radix)), step), fold, apply(combiner, fold, term));
    }
    return fold;
  });
}

}  // namespace kiln::ops
