// NonMaxSuppression. The boxes whose scores pass the threshold are sorted by image, class and score, and are
// then decided a tile at a time. A box falls to one that an earlier tile has kept, or to one in its own
// tile, for which each pair has a bit in a mask. A "group" is one class of one image.
#include <array>

#include "lib/ops/bit_masks.h"
#include "lib/ops/passes.h"
#include "lib/ops/sorting.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

constexpr int64_t largestTile = 1024;
/// How many invocations share the kept boxes that one candidate is compared with.
constexpr int64_t sharers = 16;
/// How many boxes one step of a loop compares.
constexpr int64_t stride = 8;

/// The low and the high edge along each of the two axes.
using Box = std::array<Value, 4>;

Value maskedFloat(const Value& x, uint32_t mask) {
  return bitcast(apply(And, bitcast(x, Uint32), number(Uint32, mask)), Float32);
}

/// Whether `part / whole`, rounded to float32, is above `limit`. An exact division would be most of the work,
/// so this finds `part - limit * whole` from halves whose products are exact, after Dekker.
Value isAbove(const Value& part, const Value& whole, const Value& limit) {
  const auto halves = [](const Value& x) {
    const Value high = maskedFloat(x, 0xfffff000);
    return std::array{high, x - high};
  };
  const auto wholeHalves = halves(whole);
  Value rest = part;
  for (const Value& first : halves(limit)) {
    for (const Value& second : wholeHalves) rest = rest - first * second;
  }
  const Value halfOfLastPlace = maskedFloat(limit, 0x7f800000) * 0x1p-24;
  return less(halfOfLastPlace * whole, rest);
}

/// Whether the intersection over the union is above `limit`.
Value overlapAbove(const Box& first, const Box& second, const Value& limit) {
  // Min and Max would spend time on keeping a NaN, which overlaps nothing either way.
  const auto common = [&](size_t axis) {
    const Value high = select(less(first[2 + axis], second[2 + axis]), first[2 + axis], second[2 + axis]);
    return high - select(less(first[axis], second[axis]), second[axis], first[axis]);
  };
  const auto area = [](const Box& box) { return (box[3] - box[1]) * (box[2] - box[0]); };
  const Value height = common(0);
  const Value width = common(1);
  const Value shared = width * height;
  return both(both(less(0, height), less(0, width)),
              isAbove(shared, area(first) + area(second) - shared, limit));
}

class Suppression {
 public:
  explicit Suppression(OpBuilder& op)
      : op_(op),
        scores_(op.input(1, 3, 3)),
        order_(sortedCandidates()),
        count_(order_.shape[0]),
        tileSize_(wordBits * min(ceilDiv(count_, wordBits), largestTile / wordBits)),
        tiles_(ceilDiv(count_, largestTile)),
        groups_(groupsOfCandidates()),
        edges_(edgesOfCandidates()) {}

  void build() {
    const StageBody zero = [](const Indices&) { return number(Int32, 0); };
    const Stages last = repeat(op_, {&op_.compute(Int32, {count_}, zero), &op_.compute(Int32, {}, zero)},
                               tiles_, [&](const Stages& kept, const Expr& tile) {
                                 return decideTile({*kept[0], (*kept[1])({})}, tile * tileSize_);
                               });
    // A group may have gone past its limit within one tile.
    const Kept kept{*last[0], (*last[1])({})};
    const Stage& slots = positionsWhere(op_, count_, [&](const Expr& slot) {
      const Value group = groupAt(kept, asInt32(slot));
      return both(less(asInt32(slot), kept.count), negated(isFull(kept, asInt32(slot), group)));
    });
    op_.output(Int64, {slots.shape[0], 3}, [&](const Indices& at) {
      return atPosition(
          op_, pick(order_, pick(kept.list, slots({at[0]}))), product(scores_.shape),
          [&](const Expr& offset) { return elementOf(unflatten(offset, scores_.shape), at[1]); });
    });
  }

 private:
  /// The candidates that have been kept so far, in order.
  struct Kept {
    const Stage& list;
    Value count;
  };

  Value pick(const Stage& list, const Value& position) const { return loadAtOffset(op_, list, {}, position); }
  Value groupOf(const Value& offset) const { return offset / asInt32(max(scores_.shape[2], 1)); }
  Value groupAt(const Kept& kept, const Value& slot) const { return pick(groups_, pick(kept.list, slot)); }

  /// Their offsets in the scores.
  const Stage& sortedCandidates() const {
    const Stage& offsets = positionsWhere(op_, product(scores_.shape), [&](const Expr& offset) {
      const Value score = scores_(unflatten(offset, scores_.shape));
      return op_.hasInput(4) ? less(scalarInput(op_, 4), score) : negated(apply(IsNan, score));
    });
    const Stage& keys = op_.compute(Int64, offsets.shape, [&](const Indices& at) {
      const Value key = sortKey(cast(pick(scores_, offsets(at)), Float32), true);
      return cast(groupOf(offsets(at)), Int64) * 0x1p32 + cast(key, Int64);
    });
    return sortByKeys(op_, keys, offsets).payload;
  }

  /// The last tile is filled up with boxes of no group.
  const Stage& groupsOfCandidates() const {
    return op_.program().pin(op_.compute(Int32, {tiles_ * tileSize_}, [&](const Indices& at) {
      return guard({count_ - 1 - at[0]}, groupOf(order_(at)), number(Int32, -1));
    }));
  }

  const Stage& edgesOfCandidates() const {
    const Stage& boxes = requireShape(op_, 0, {scores_.shape[0], scores_.shape[2], 4});
    return op_.program().pin(op_.compute(Float32, {4, tiles_ * tileSize_}, [&](const Indices& at) {
      const auto part = [&](int64_t first) {
        return atPosition(op_, pick(order_, asInt32(at[1])), product(scores_.shape), [&](const Expr& offset) {
          const Indices place = unflatten(offset, scores_.shape);
          return cast(boxes({place[0], place[2], first + mod(at[0], 2)}), Float32);
        });
      };
      const Value near = part(0);
      const Value far = part(2);
      const Value isLow = less(asInt32(at[0]), 2);
      return op_.attributes().flag("center_point_box")
                 ? select(isLow, near - far / 2, near + far / 2)
                 : select(isLow, apply(Min, near, far), apply(Max, near, far));
    }));
  }

  Box boxOf(const Expr& candidate) const {
    return {edges_({0, candidate}), edges_({1, candidate}), edges_({2, candidate}), edges_({3, candidate})};
  }

  Value overlaps(const Box& first, const Box& second) const {
    return overlapAbove(first, second,
                        op_.hasInput(3) ? cast(scalarInput(op_, 3), Float32) : number(Float32, 0));
  }

  /// Whether the group has all the boxes that it may have before this slot of the list.
  Value isFull(const Kept& kept, const Value& slot, const Value& group) const {
    const Value most = op_.hasInput(2) ? scalarInput(op_, 2) : indexValue(0);
    const Value earlier = slot - cast(clip(most, 0, Expr::largestSize), Int32);
    return either(equal(earlier, slot), both(lessEqual(0, earlier), equal(groupAt(kept, earlier), group)));
  }

  /// Whether each box of the tile is still in the running, as int32.
  const Stage& surviveKept(const Kept& kept, const Expr& start) const {
    // The kept boxes are gathered with the latest first, since those are the ones of this tile's groups.
    const Shape turns{ceilDiv(start, sharers * stride), sharers, stride};
    const auto slotAt = [&](const Indices& at) {
      return kept.count - 1 - asInt32(flatten(sublist(at, 0, 3), turns));
    };
    const Stage& groups = op_.compute(Int32, turns, [&](const Indices& at) {
      return where(lessEqual(0, slotAt(at)), groupAt(kept, slotAt(at)), -1);
    });
    const Stage& edges = op_.compute(edges_.type, joined(turns, {4}), [&](const Indices& at) {
      return loadAtOffset(op_, edges_, {at[3]}, pick(kept.list, slotAt(at)));
    });
    const Stage& falls = op_.compute(Int32, {sharers, tileSize_}, [&](const Indices& at) {
      const Box own = boxOf(start + at[1]);
      const Value group = groups_({start + at[1]});
      const Value isOut = either(less(group, 0), isFull(kept, kept.count, group));
      const Expr turn = op_.program().index(turns[0]);
      Value falls = number(Bool, 0);
      for (int64_t i = 0; i < stride; ++i) {
        Box rival;
        for (int64_t edge = 0; edge < 4; ++edge) rival[edge] = edges({turn, at[0], i, edge});
        falls = either(falls, both(equal(groups({turn, at[0], i}), group), overlaps(own, rival)));
      }
      const Value goesOn = both(negated(isOut), equal(groups({turn, at[0], 0}), group));
      return foldWhile(turn, goesOn, Max, cast(isOut, Int32), cast(falls, Int32));
    });
    const Stage& stored = op_.program().pin(falls);
    return op_.compute(Int32, {tileSize_}, [&](const Indices& at) {
      const Expr sharer = op_.program().index(sharers);
      return 1 - reduce(Max, {sharer}, stored({sharer, at[0]}));
    });
  }

  /// For each word of the tile and each box, the later boxes in that word which the box would suppress.
  const Stage& victimsInTile(const Stage& survives, const Expr& start) const {
    return op_.compute(Uint32, {floorDiv(tileSize_, wordBits), tileSize_}, [&](const Indices& at) {
      const Expr own = start + at[1];
      const Expr first = start + at[0] * wordBits;
      const Value mayMeet =
          both(both(less(0, survives({at[1]})), less(asInt32(own), asInt32(first + wordBits))),
               lessEqual(groups_({first}), groups_({own})));
      const Expr turn = op_.program().index(wordBits / stride);
      const Box box = boxOf(own);
      Value bits = number(Uint32, 0);
      for (int64_t i = 0; i < stride; ++i) {
        const Expr other = first + turn * stride + i;
        const Value isLater =
            both(less(asInt32(own), asInt32(other)), equal(groups_({own}), groups_({other})));
        bits = apply(Or, bits, bitIf(both(isLater, overlaps(boxOf(other), box)), other - first));
      }
      return foldWhile(turn, mayMeet, Or, number(Uint32, 0), bits);
    });
  }

  /// Settles the boxes of one word in order, and clears the bits of all that those suppress.
  const Stage& settleWord(const Stage& alive, const Stage& victims, const Expr& word) const {
    const Stage& settled = op_.compute(Uint32, {}, [&](const Indices&) {
      Value bits = alive({word});
      for (int64_t bit = 0; bit + 1 < wordBits; ++bit)
        bits = select(hasBit(bits, bit), apply(And, bits, negated(victims({word, word * wordBits + bit}))),
                      bits);
      return bits;
    });
    return op_.compute(Uint32, alive.shape, [&](const Indices& at) {
      const Expr bit = op_.program().index(wordBits);
      const Value fallen = where(hasBit(settled({}), bit), victims({at[0], word * wordBits + bit}), 0);
      return apply(And, alive(at), negated(reduce(Or, {bit}, fallen)));
    });
  }

  /// Returns the longer list and its new count.
  Stages decideTile(const Kept& kept, const Expr& start) const {
    const Stage& survives = surviveKept(kept, start);
    const Stage& victims = victimsInTile(survives, start);
    const Stage& first = packFlags(op_, tileSize_, [&](const Expr& box) { return less(0, survives({box})); });
    const Expr& words = first.shape[0];
    const Stage& alive = *repeat(op_, {&first}, words, [&](const Stages& states, const Expr& word) -> Stages {
      return {&settleWord(*states[0], victims, word)};
    })[0];

    const Stage& slots = op_.compute(Int32, {words + 1}, [&](const Indices& at) {
      const Expr word = op_.program().index(words);
      return kept.count +
             reduce(Add, {word}, where(less(asInt32(word), asInt32(at[0])), countBits(alive({word})), 0));
    });
    const Stage& base = op_.program().pin(kept.list);
    Stage& longer = op_.compute(Int32, {count_}, [&](const Indices&) {
      const Indices at = op_.program().indices({words, wordBits});
      const Value word = alive({at[0]});
      const Value slot = where(hasBit(word, at[1]), slots({at[0]}) + countBitsBelow(word, at[1]), -1);
      return scatter(base, at, {}, slot, asInt32(start + at[0] * wordBits + at[1]), {});
    });
    longer.isPinned = true;
    return {&longer, &op_.compute(Int32, {}, [&](const Indices&) { return slots({words}); })};
  }

  OpBuilder& op_;
  const Stage& scores_;
  const Stage& order_;
  Expr count_;
  Expr tileSize_;
  Expr tiles_;
  const Stage& groups_;
  const Stage& edges_;
};

}  // namespace

void registerSuppression() {
  registerOp("NonMaxSuppression", [](OpBuilder& op) { Suppression(op).build(); });
}

}  // namespace kiln::ops
