// Operators that choose among elements by their values. Most have data-dependent dimensions.
#include "lib/ops/bit_masks.h"
#include "lib/ops/sorting.h"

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
  const StageBody key = [&](const Indices& at) {
    return sortKey(x(pick(at, swapped)), op.attributes().flag("largest", true));
  };
  const Stage& order = leastPositions(op, pick(x.shape, swapped), key, count);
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
  return movedTo(op, unsortedOrder(op, order.shape), order);
}

/// The slices are sorted, so that equal ones form runs.
void unique(OpBuilder& op) {
  const auto [x, axis] = inputAndAxis(op);
  const Expr length = x->shape[axis];
  const Shape slice = replaced(x->shape, axis, 1);
  const Expr width = product(slice);
  const auto element = [&](const Value& position, const Expr& offset) {
    return loadAlong(op, *x, unflatten(offset, slice), axis, position);
  };
  const auto countCommon = [&](const std::function<Value(const Expr&)>& isSame) {
    const Expr offset = op.program().index(width);
    return foldWhile(offset, isSame(offset), Add, number(Int32, 0), number(Int32, 1));
  };
  const auto precedes = [&](const Value& first, const Value& second) {
    const auto compare = [&](Opcode test, const Expr& offset) {
      return apply(test, sortKey(element(first, offset)), sortKey(element(second, offset)));
    };
    // A slice that is compared with itself would be walked to its end.
    const Value common = countCommon(
        [&](const Expr& offset) { return both(negated(equal(first, second)), compare(Equal, offset)); });
    return atPosition(op, common, width, [&](const Expr& offset) { return compare(Less, offset); });
  };
  const StageBody onlyKey = [&](const Indices& at) {
    return sortKey((*x)(replaced(Indices(x->rank()), axis, at[0])));
  };
  const Stage& order =
      width == 1 ? leastPositions(op, {length}, onlyKey, length) : sortPositions(op, length, precedes);
  const Stage& isStart = op.compute(Int32, {length}, [&](const Indices& at) {
    const Value common = countCommon([&](const Expr& offset) {
      return equal(element(order(at), offset), element(order({max(at[0] - 1, 0)}), offset));
    });
    return cast(either(equal(asInt32(at[0]), 0), less(common, asInt32(width))), Int32);
  });
  const Stage& starts =
      positionsWhere(op, length, [&](const Expr& place) { return less(0, isStart({place})); });
  const Expr count = starts.shape[0];
  const Stage& firsts = takeAlong(op, order, 0, starts);
  const Stage* runs = &unsortedOrder(op, {count});
  if (!op.attributes().flag("sorted", true)) runs = &sortByKeys(op, firsts, *runs).payload;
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

}  // namespace

void registerSelection() {
  registerOp("Compress", compress);
  registerOp("NonZero", nonZero);
  registerOp("TopK", topK);
  registerOp("Unique", unique);
}

}  // namespace kiln::ops
