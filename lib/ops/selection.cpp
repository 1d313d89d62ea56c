// Operators that choose among elements by their values. Most have data-dependent dimensions.
#include <array>
#include <limits>

#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

const Stage& takeAlong(OpBuilder& op, const Stage& x, size_t axis, const Stage& positions) {
  return op.compute(x.type, replaced(x.shape, axis, positions.shape[0]),
                    [&](const Indices& at) { return loadAlong(op, x, at, axis, positions({at[axis]})); });
}

/// With no `axis`, these operators take their input flattened.
std::pair<const Stage*, size_t> inputAndAxis(OpBuilder& op) {
  const Stage& x = op.input(0);
  if (!op.attributes().contains("axis")) return {&reshaped(op, x, {product(x.shape)}), 0};
  return {&x, toAxis(op.attributes().integer("axis", 0), x.rank())};
}

/// One coordinate of a row-major position in `shape`.
Value coordinateOf(OpBuilder& op, const Value& position, const Shape& shape, const Expr& axis) {
  return atPosition(op, position, product(shape),
                    [&](const Expr& offset) { return elementOf(unflatten(offset, shape), axis); });
}

void topK(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const size_t axis = toAxis(op.attributes().integer("axis", -1), x.rank());
  const Expr count = scalarSize(op, 1);
  op.require(x.shape[axis] - count, concat("k must be at most the dimension ", x.shape[axis]));
  Axes swapped = axisRange(0, x.rank());
  std::swap(swapped[axis], swapped.back());
  const Stage& keys =
      op.compute(x.type, pick(x.shape, swapped), [&](const Indices& at) { return x(pick(at, swapped)); });
  const Stage& order =
      sortOrder(op, unsortedOrder(op, keys.shape), keys, op.attributes().flag("largest", true));
  const Shape shape = replaced(x.shape, axis, count);
  op.output(x.type, shape,
            [&](const Indices& at) { return loadAlong(op, x, at, axis, order(pick(at, swapped))); });
  op.setOutput(
      1, op.compute(Int64, shape, [&](const Indices& at) { return cast(order(pick(at, swapped)), Int64); }));
}

void nonZero(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& positions = positionsWhere(
      op, product(x.shape), [&](const Expr& offset) { return cast(x(unflatten(offset, x.shape)), Bool); });
  op.output(Int64, {std::ssize(x.shape), positions.shape[0]},
            [&](const Indices& at) { return coordinateOf(op, positions({at[1]}), x.shape, at[0]); });
}

void compress(OpBuilder& op) {
  const auto [x, axis] = inputAndAxis(op);
  const Stage& condition = op.input(1, 1, 1);
  const Stage& positions = positionsWhere(op, min(condition.shape[0], x->shape[axis]),
                                          [&](const Expr& index) { return condition({index}); });
  op.setOutput(0, takeAlong(op, *x, axis, positions));
}

const Stage& invertOrder(OpBuilder& op, const Stage& order) {
  const Stage& base = op.program().pin(order);
  const Expr index = op.program().index(order.shape[0]);
  Stage& inverse = op.compute(Int32, order.shape, [&](const Indices&) {
    return scatter(base, {index}, {}, base({index}), asInt32(index), {});
  });
  inverse.isPinned = true;
  return inverse;
}

/// Slices are sorted by each of their elements in turn, from the last. Equal ones then form runs.
void unique(OpBuilder& op) {
  const auto [x, axis] = inputAndAxis(op);
  const Expr length = x->shape[axis];
  const Shape slice = replaced(x->shape, axis, 1);
  const auto element = [&](const Value& position, const Expr& offset) {
    return loadAlong(op, *x, unflatten(offset, slice), axis, position);
  };
  const Stage& order = *repeat(op, {&unsortedOrder(op, {length})}, product(slice),
                               [&](const Stages& states, const Expr& pass) -> Stages {
                                 const Stage& keys = op.compute(x->type, {length}, [&](const Indices& at) {
                                   return element(asInt32(at[0]), product(slice) - 1 - pass);
                                 });
                                 return {&sortOrder(op, *states[0], keys)};
                               })[0];
  const Stage& starts = positionsWhere(op, length, [&](const Expr& place) {
    const Expr offset = op.program().index(product(slice));
    const Value same = equal(element(order({place}), offset), element(order({max(place - 1, 0)}), offset));
    return either(equal(asInt32(place), 0), less(0, reduce(Max, {offset}, cast(negated(same), Int32))));
  });
  const Expr count = starts.shape[0];
  const Stage& firsts = takeAlong(op, order, 0, starts);
  const Stage* runs = &unsortedOrder(op, {count});
  if (!op.attributes().flag("sorted", true)) runs = &sortOrder(op, *runs, firsts);
  const Stage& chosen = takeAlong(op, firsts, 0, *runs);
  op.setOutput(0, takeAlong(op, *x, axis, chosen));
  op.setOutput(1, castStage(op, chosen, Int64));

  const Stage& places = invertOrder(op, order);
  const Stage& runOfSlice = op.compute(Int32, {length}, [&](const Indices& at) {
    const Expr run = op.program().index(count);
    return search(run, less(places(at), starts({run}))) - 1;
  });
  op.setOutput(2, castStage(op, takeAlong(op, invertOrder(op, *runs), 0, runOfSlice), Int64));
  const Stage& runLengths = op.compute(Int32, {count}, [&](const Indices& at) {
    return guard({count - 2 - at[0]}, starts({min(at[0] + 1, count - 1)}), asInt32(length)) - starts(at);
  });
  op.setOutput(3, castStage(op, takeAlong(op, runLengths, 0, *runs), Int64));
}

/// The intersection over the union of two boxes, each given by its four numbers.
Value overlap(const Values& first, const Values& second, bool areCentred) {
  Value shared = number(first[0].type(), 1);
  std::array areas{shared, shared};
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto bounds = [&](const Values& box) {
      const Value& near = box[axis];
      const Value& far = box[2 + axis];
      return areCentred ? std::pair(near - far / 2, near + far / 2)
                        : std::pair(apply(Min, near, far), apply(Max, near, far));
    };
    const auto [low, high] = bounds(first);
    const auto [otherLow, otherHigh] = bounds(second);
    const Value common = apply(Min, high, otherHigh) - apply(Max, low, otherLow);
    shared = where(less(0, common), common, 0) * shared;
    areas = {(high - low) * areas[0], (otherHigh - otherLow) * areas[1]};
  }
  return where(less(0, shared), shared / (areas[0] + areas[1] - shared), 0);
}

/// In each round, every class of every image picks its best remaining box and drops those that overlap it.
void suppressNonMaxima(OpBuilder& op) {
  const Stage& scores = op.input(1, 3, 3);
  const Expr length = scores.shape[2];
  const Stage& boxes = requireShape(op, 0, {scores.shape[0], length, 4});
  const Value none = asInt32(Expr::largestSize);
  const Stage& candidates = op.compute(Bool, scores.shape, [&](const Indices& at) {
    return op.hasInput(4) ? less(scalarInput(op, 4), scores(at)) : negated(apply(IsNan, scores(at)));
  });
  const Stage& counts = reduceAxes(op, Int32, scores.shape, {2}, Add,
                                   [&](const Indices& at) { return cast(candidates(at), Int32); });
  const Expr rounds =
      op.readBack(reduceAxes(op, Int32, counts.shape, {0, 1}, Max, std::cref(counts), [&](const Value& most) {
        const Value limit = op.hasInput(2) ? scalarInput(op, 2) : indexValue(0);
        return cast(clip(apply(Min, cast(most, Int64), limit), 0, Expr::largestSize), Int32);
      }))[0];

  const Pass round = [&](const Stages& states, const Expr& counter) -> Stages {
    const Stage& remains = *states[0];
    const Stage& best = reduceAxes(op, scores.type, scores.shape, {2}, Max, [&](const Indices& at) {
      return where(remains(at), scores(at), -std::numeric_limits<double>::infinity());
    });
    const Stage& winner = reduceAxes(op, Int32, scores.shape, {2}, Min, [&](const Indices& at) {
      return select(both(remains(at), equal(scores(at), loadReduced(best, at))), asInt32(at[2]), none);
    });
    const Stage& survivors = op.compute(Bool, scores.shape, [&](const Indices& at) {
      const Value picked = loadReduced(winner, at);
      Values own;
      Values winning;
      for (int64_t part = 0; part < 4; ++part) {
        own.push_back(boxes({at[0], at[2], part}));
        winning.push_back(
            atPosition(op, picked, length, [&](const Expr& box) { return boxes({at[0], box, part}); }));
      }
      const Value limit = op.hasInput(3) ? scalarInput(op, 3) : number(boxes.type, 0);
      const Value overlaps = less(limit, overlap(own, winning, op.attributes().flag("center_point_box")));
      return both(remains(at), negated(either(overlaps, equal(picked, asInt32(at[2])))));
    });
    return {&survivors, &op.compute(Int32, states[1]->shape, [&](const Indices& at) {
              return select(equal(asInt32(at[2]), asInt32(counter)), loadReduced(winner, at),
                            (*states[1])(at));
            })};
  };
  const Shape shape = replaced(scores.shape, 2, rounds);
  const Stage& picks = *repeat(
      op,
      {&candidates, &op.compute(Int32, shape, [&](const Indices&) { return asInt32(Expr::largestSize); })},
      rounds, round)[1];
  const Stage& positions = positionsWhere(
      op, product(shape), [&](const Expr& offset) { return less(picks(unflatten(offset, shape)), none); });
  op.output(Int64, {positions.shape[0], 3}, [&](const Indices& at) {
    const Value position = positions({at[0]});
    return select(less(asInt32(at[1]), 2), coordinateOf(op, position, shape, at[1]),
                  cast(loadAtOffset(op, picks, {}, position), Int64));
  });
}

}  // namespace

void registerSelection() {
  registerOp("Compress", compress);
  registerOp("NonMaxSuppression", suppressNonMaxima);
  registerOp("NonZero", nonZero);
  registerOp("TopK", topK);
  registerOp("Unique", unique);
}

}  // namespace kiln::ops
