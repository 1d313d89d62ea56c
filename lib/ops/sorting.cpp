// In each pass of a sort, every element counts those that must come before it, and moves there. It first
// compares itself with a whole block, and later searches the sorted runs beside its own.
#include "lib/ops/sorting.h"

#include "lib/expr/named_sizes.h"
#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

Indices rowOf(const Indices& at) { return sublist(at, 0, at.size() - 1); }
std::vector<Expr> withLast(const std::vector<Expr>& list, const Expr& last) {
  return joined(rowOf(list), {last});
}
Value highest(ElementType type) { return literal(type, highestScalar(type)); }

struct Comparison {
  /// Whether `other` goes before `own`. If they are equal, it does exactly when it `isEarlier`.
  std::function<Value(const Value& other, const Value& own, const Value& isEarlier)> goesBefore;
  int64_t blockSize;
};

const Stage& placesInBlocks(OpBuilder& op, const Stage& keys, const Comparison& comparison) {
  const Expr& size = keys.shape.back();
  const size_t blockAxis = keys.rank() - 2;
  return op.compute(Int32, keys.shape, [&](const Indices& at) {
    const Expr other = op.program().index(size);
    const Value counts =
        comparison.goesBefore(keys(withLast(at, other)), keys(at), less(asInt32(other), asInt32(at.back())));
    return asInt32(at[blockAxis] * size) + reduce(Add, {other}, cast(counts, Int32));
  });
}

constexpr int64_t runsInMerge = 4;

const Stage& placesAfterMerging(OpBuilder& op, const Stage& keys, const Expr& width,
                                const Comparison& comparison) {
  const Expr& length = keys.shape.back();
  return op.compute(Int32, keys.shape, [&](const Indices& at) {
    const Expr run = floorDiv(at.back(), width);
    const Expr firstRun = run - mod(run, runsInMerge);
    Value place = asInt32(firstRun * width + mod(at.back(), width));
    const int64_t runs =
        length.isConstant() ? std::min(ceilDiv(length, width).constant(), runsInMerge) : runsInMerge;
    for (int64_t step = 1; step < runs; ++step) {
      const Expr otherRun = firstRun + mod(run + step, runs);
      const Value start = asInt32(otherRun * width);
      const Expr trial = op.program().index(width);
      const Value other = start + asInt32(trial);
      const Value counts = comparison.goesBefore(loadAtOffset(op, keys, rowOf(at), other), keys(at),
                                                 less(asInt32(otherRun), asInt32(run)));
      place = place + search(trial, negated(both(less(other, asInt32(length)), counts)));
    }
    return place;
  });
}

/// Sorts all the stages by the first. The rows are padded to whole blocks with the highest key.
Stages sortTogether(OpBuilder& op, Stages stages, const Comparison& comparison) {
  const Shape shape = stages[0]->shape;
  const Expr& length = shape.back();
  if (provablyLess(length, 2)) return stages;
  // A block that is twice as long costs less than the dispatches of a merge.
  const bool isOneBlock = provablyLess(length, 2 * comparison.blockSize + 1);
  const Expr size = isOneBlock ? length : min(length, comparison.blockSize);
  const Expr blocks = isOneBlock ? 1 : ceilDiv(length, comparison.blockSize);
  const Shape padded = withLast(shape, blocks * size);

  const Stage* places = nullptr;
  for (const Stage*& stage : stages) {
    const Stage& inBlocks =
        op.compute(stage->type, joined(rowOf(shape), {blocks, size}), [&](const Indices& at) {
          const Expr position = flatten(sublist(at, shape.size() - 1), {blocks, size});
          return guard({length - 1 - position}, (*stage)(withLast(rowOf(at), position)),
                       highest(stage->type));
        });
    if (!places) {
      const Stage& stored = op.program().pin(inBlocks);
      places = &reshaped(op, placesInBlocks(op, stored, comparison), padded);
      stage = &movedTo(op, reshaped(op, stored, padded), *places);
    } else {
      stage = &movedTo(op, reshaped(op, inBlocks, padded), *places);
    }
  }
  const Pass merge = [&](Stages states, const Expr& width) {
    const Stage& merged = placesAfterMerging(op, *states[0], width, comparison);
    for (const Stage*& state : states) state = &movedTo(op, *state, merged);
    return states;
  };
  if (!isOneBlock)
    stages = repeatGrowing(op, stages, comparison.blockSize, runsInMerge, padded.back(), merge);
  for (const Stage*& stage : stages) stage = &op.compute(stage->type, shape, std::cref(*stage));
  return stages;
}

/// The power of two that is about the square root of `length / count`, and no larger.
Expr chunkSizeFor(const Expr& length, const Expr& count) {
  constexpr int64_t largest = 256;
  Expr size = 1;
  for (int64_t larger = 2; larger <= largest; larger *= 2)
    size = max(size, larger * clamp(floorDiv(length, larger * larger) - count + 1, 0, 1));
  return size;
}

const Stage& firstOfSort(OpBuilder& op, const Shape& shape, const StageBody& key, const Expr& count) {
  const ElementType type = key(op.program().indices(shape)).type();
  const Stage& order = sortByKeys(op, op.compute(type, shape, key), unsortedOrder(op, shape)).payload;
  return op.compute(Int32, withLast(shape, count), std::cref(order));
}

}  // namespace

Value sortKey(const Value& x, bool descending) {
  const ElementType type = x.type();
  Value key = byteSize(type) < 4 ? cast(x, Int32) : x;
  if (isReal(type)) {
    const ElementType whole = type == Float64 ? Int64 : Int32;
    const Value bits = cast(bitcast(x, type == Float64 ? Uint64 : Uint32), whole);
    const Value magnitude = apply(And, bits, highest(whole));
    key = select(apply(IsNan, x), highest(whole), select(less(bits, 0), -magnitude, magnitude));
  }
  return descending ? apply(Not, key) : key;
}

const Stage& unsortedOrder(OpBuilder& op, const Shape& shape) {
  return op.compute(Int32, shape, [](const Indices& at) { return asInt32(at.back()); });
}

const Stage& movedTo(OpBuilder& op, const Stage& x, const Stage& places) {
  Stage& moved = op.compute(x.type, x.shape, [&](const Indices&) {
    const Indices at = op.program().indices(x.shape);
    return permutation(at, asInt32(flatten(withLast(at, 0), x.shape)) + places(at), x(at));
  });
  moved.isPinned = true;
  return moved;
}

Sorted sortByKeys(OpBuilder& op, const Stage& keys, const Stage& payload) {
  const auto goesBefore = [](const Value& other, const Value& own, const Value& isEarlier) {
    return select(equal(other, own), isEarlier, less(other, own));
  };
  const Stages sorted = sortTogether(op, {&keys, &payload}, {goesBefore, 256});
  return {*sorted[0], *sorted[1]};
}

// Blocks are short, since one comparison may be a loop.
const Stage& sortPositions(OpBuilder& op, const Expr& length,
                           const std::function<Value(const Value&, const Value&)>& precedes) {
  const auto goesBefore = [&](const Value& other, const Value& own, const Value& isEarlier) {
    const Value first = select(isEarlier, own, other);
    const Value second = select(isEarlier, other, own);
    const Value isPadding = lessEqual(asInt32(length), apply(Max, first, second));
    return apply(Xor, isEarlier, select(isPadding, less(first, second), precedes(first, second)));
  };
  return *sortTogether(op, {&unsortedOrder(op, {length})}, {goesBefore, 16})[0];
}

// If a row is cut into chunks, its least k keys are all in the k chunks whose own least keys come first. So
// a selection is two smaller ones: among the chunks, and among the keys of those that are chosen.
const Stage& leastPositions(OpBuilder& op, const Shape& shape, const StageBody& key, const Expr& count) {
  constexpr int64_t shortRow = 64;
  const Expr& length = shape.back();
  const Expr chunk = chunkSizeFor(length, count);
  const Expr rows = product(rowOf(shape));
  const bool isQuickToSort = provablyLess(length, rows == 1 ? 8 * shortRow : shortRow);
  if (count == 0 || isQuickToSort || provablyLess(chunk, 4)) return firstOfSort(op, shape, key, count);

  const Expr size = named(chunk);
  const auto choose = size.isConstant() ? leastPositions : firstOfSort;
  const ElementType type = key(op.program().indices(shape)).type();
  const Stage& leastOfChunks =
      op.compute(type, withLast(shape, ceilDiv(length, size)), [&](const Indices& at) {
        const Expr step = op.program().index(size);
        const Expr position = at.back() * size + step;
        return reduce(Min, {step},
                      guard({length - 1 - position}, key(withLast(at, position)), highest(type)));
      });
  const Stage& chosen = choose(op, leastOfChunks.shape, std::cref(leastOfChunks), count);

  // Equal keys must stay in the order of their positions.
  const Stage& chunks = sortByKeys(op, chosen, chosen).keys;
  const auto positionOf = [&](const Indices& row, const Expr& candidate) {
    return chunks(joined(row, {floorDiv(candidate, size)})) * asInt32(size) + asInt32(mod(candidate, size));
  };
  const Stage& candidates = op.compute(type, withLast(shape, count * size), [&](const Indices& at) {
    const Value position = positionOf(rowOf(at), at.back());
    return select(
        less(position, asInt32(length)),
        atPosition(op, position, length, [&](const Expr& place) { return key(withLast(at, place)); }),
        highest(type));
  });
  const Stage& winners = choose(op, candidates.shape, std::cref(candidates), count);
  return op.compute(Int32, winners.shape, [&](const Indices& at) {
    return atPosition(op, winners(at), count * size,
                      [&](const Expr& candidate) { return positionOf(rowOf(at), candidate); });
  });
}

}  // namespace kiln::ops
