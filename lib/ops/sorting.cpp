// In each pass of a sort, every element counts those that must come before it, and moves there. It first
// compares itself with a whole block, and later searches the sorted runs beside its own.
#include "lib/ops/sorting.h"

#include "lib/expr/named_sizes.h"
#include "lib/ops/bit_masks.h"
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

/// The greatest of the `count` least uint32 keys of each row. Each pass finds four of its bits, from the
/// highest, by counting the keys below each value that those bits can have.
const Stage& lastKeyToKeep(OpBuilder& op, const Stage& keys, const Expr& count) {
  constexpr int64_t digits = 16;
  constexpr int64_t piece = 2048;
  const Shape rows = rowOf(keys.shape);
  const Expr& length = keys.shape.back();
  const Expr pieces = ceilDiv(length, piece);
  const Stage* found = &op.compute(Uint32, rows, [](const Indices&) { return number(Uint32, 0); });
  for (int64_t unit = int64_t{1} << 28; unit > 0; unit /= digits) {
    const auto withDigit = [&](const Indices& row, const Value& digit) {
      return (*found)(row) + cast(digit, Uint32) * number(Uint32, static_cast<double>(unit));
    };
    const Stage& below = op.compute(Int32, joined(rows, {pieces, digits - 1}), [&](const Indices& at) {
      const Indices row = rowOf(rowOf(at));
      const Expr step = op.program().index(piece);
      const Expr position = at[rows.size()] * piece + step;
      const Value key = guard({length - 1 - position}, keys(joined(row, {position})), highest(Uint32));
      return reduce(Add, {step}, cast(less(key, withDigit(row, asInt32(at.back() + 1))), Int32));
    });
    found = &op.program().pin(op.compute(Uint32, rows, [&](const Indices& row) {
      const Indices at = op.program().indices({pieces, digits - 1});
      const Value isTooFew = less(reduce(Add, {at[0]}, below(joined(row, at))), asInt32(count));
      return withDigit(row, reduce(Add, {at[1]}, cast(isTooFew, Int32)));
    }));
  }
  return *found;
}

/// Sorts only what it keeps: the int32 keys below the last one, and then as many of its equals as there is
/// room for.
const Stage& leastByThreshold(OpBuilder& op, const Shape& shape, const StageBody& key, const Expr& count) {
  const Stage& keys = op.program().pin(op.compute(Uint32, shape, [&](const Indices& at) {
    return apply(Xor, cast(key(at), Uint32), number(Uint32, 0x80000000));
  }));
  const Stage& last = lastKeyToKeep(op, keys, count);
  const Shape rows = rowOf(shape);
  const Expr words = ceilDiv(shape.back(), wordBits);
  const Shape lesserThenEqual = joined(rows, {2, words * wordBits});
  const CountedFlags flags(op, product(lesserThenEqual), [&](const Expr& offset) {
    const Indices at = unflatten(offset, lesserThenEqual);
    const Indices row = rowOf(rowOf(at));
    const Value own = keys(joined(row, {at.back()}));
    const Value isKept =
        select(equal(asInt32(at[rows.size()]), 0), less(own, last(row)), equal(own, last(row)));
    return guard({shape.back() - 1 - at.back()}, isKept, number(Bool, 0));
  });
  const Stage& kept = op.program().pin(op.compute(Int32, withLast(shape, count), [&](const Indices& at) {
    const Expr firstWord = flatten(rowOf(at), rows) * 2 * words;
    const Value place = flags.positionOf(flags.countInFirstWords(firstWord) + asInt32(at.back())) -
                        asInt32(firstWord * wordBits);
    const Value half = asInt32(words * wordBits);
    return select(less(place, half), place, place - half);
  }));
  const Stage& keptKeys = op.compute(
      Uint32, kept.shape, [&](const Indices& at) { return loadAtOffset(op, keys, rowOf(at), kept(at)); });
  return sortByKeys(op, keptKeys, kept).payload;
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
  if (count == 0 || isQuickToSort) return firstOfSort(op, shape, key, count);
  const ElementType type = key(op.program().indices(shape)).type();
  // Short chunks leave too much of a long row to sort.
  if (type == Int32 && provablyLess(1, chunk) && provablyLess(chunk, 16) &&
      provablyLess(4096 * chunk, length))
    return leastByThreshold(op, shape, key, count);
  if (provablyLess(chunk, 4)) return firstOfSort(op, shape, key, count);

  const Expr size = named(chunk);
  const auto choose = size.isConstant() ? leastPositions : firstOfSort;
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
