// onnxruntime's attention operators. Where its schemas leave a result open, these follow its CPU provider.
// Heads are laid out as [batch, heads, length, head size].
#include <algorithm>
#include <cmath>

#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

Tensor* after(NodeExpansion& b, Tensor* past, Tensor* current) {
  return past ? b.add("Concat", {past, current}, {{"axis", 2}}) : current;
}

int64_t widthOf(const Tensor* x) {
  if (x->rank() == 0 || !x->shape().back().isConstant())
    throw InputError("the width of ", quote(x->name()), " must be static; pin it with --input_shape");
  return x->shape().back().constant();
}

Tensor* toHeads(NodeExpansion& b, Tensor* x, int64_t heads) {
  if (heads < 1) throw InputError("it has ", heads, " heads");
  return x->rank() == 4
             ? x
             : b.permuted(b.add("Reshape", {x, Integers{0, 0, heads, widthOf(x) / heads}}), {0, 2, 1, 3});
}

Tensor* fromHeads(NodeExpansion& b, Tensor* x) {
  return b.add("Reshape",
               {b.permuted(x, {0, 2, 1, 3}), Integers{0, 0, x->shape()[1].constant() * widthOf(x)}});
}

/// `positions` is [batch or 1, length].
Tensor* rotated(NodeExpansion& b, Tensor* x, Tensor* positions, Tensor* cosines, Tensor* sines,
                bool interleaved) {
  const int64_t half = widthOf(cosines);
  const auto swapPairs = [&](Tensor* part, int64_t first, int64_t second) {
    if (!interleaved) return part;
    return b.add("Reshape",
                 {b.permuted(b.add("Reshape", {part, Integers{0, 0, 0, first, second}}), {0, 1, 2, 4, 3}),
                  Integers{0, 0, 0, 2 * half}});
  };
  const auto rows = [&](Tensor* table) {
    Tensor* shape = b.add("Concat", {b.withAxes(b.sizeOf(x, 0), {0}), Integers{1, 1}}, {{"axis", 0}});
    return b.add("Expand", {b.add("Gather", {table, positions}), shape});
  };
  Tensor* turned = swapPairs(
      b.add("RotaryEmbedding", {swapPairs(b.cut(x, 3, 0, 2 * half), half, 2), rows(cosines), rows(sines)}), 2,
      half);
  return widthOf(x) == 2 * half ? turned
                                : b.add("Concat", {turned, b.cut(x, 3, 2 * half, INT64_MAX)}, {{"axis", 3}});
}

Tensor* penalty(NodeExpansion& b, Tensor* allowed, const Tensor* like, double value) {
  return b.add("Where", {allowed, b.scalar(like, 0), b.scalar(like, value)});
}

/// A mask of rank 1 starts with where each item's keys end. If it is twice as long as the batch, the rest
/// says where they start.
Tensor* keysInRange(NodeExpansion& b, Tensor* bounds, Tensor* query, Tensor* keys) {
  bounds = b.toInt64(bounds);
  if (bounds->shape()[0] == query->shape()[0]) return b.add("Less", {keys, b.withAxes(bounds, {1, 2, 3})});
  Tensor* batch = b.sizeOf(query, 0);
  Tensor* items = b.withAxes(b.upTo(batch), {1, 2, 3});
  Tensor* hasStarts = b.toInt64(b.add("Equal", {b.sizeOf(bounds, 0), b.add("Add", {batch, batch})}));
  Tensor* starts = b.add("Gather", {bounds, b.add("Add", {items, b.add("Mul", {batch, hasStarts})})});
  return b.add("And", {b.add("Less", {keys, b.add("Gather", {bounds, items})}),
                       b.add("GreaterOrEqual", {keys, b.add("Mul", {starts, hasStarts})})});
}

/// The sum of what padding, causality and a bias add to the scores, or null. `key` ends with `newKey`.
Tensor* masks(NodeExpansion& b, Tensor* query, Tensor* key, Tensor* newKey, Tensor* padding, Tensor* bias) {
  Tensor* keys = b.upTo(b.sizeOf(key, 2));
  Tensor* total = bias;
  if (padding) {
    if (padding->rank() < 1 || padding->rank() > 3)
      throw InputError("a mask of rank ", padding->rank(), " is not supported");
    Tensor* allowed =
        padding->rank() == 1
            ? keysInRange(b, padding, query, keys)
            : b.add("Greater",
                    {b.withAxes(padding, padding->rank() == 2 ? Integers{1, 2} : Integers{1}), 0.0});
    total = b.plus(total, penalty(b, allowed, query, b.attributes.real("mask_filter_value", -10000)));
  }
  if (!b.isOn("unidirectional")) return total;
  Tensor* queries = b.upTo(b.sizeOf(query, 2));
  Tensor* lastSeen = b.add("Add", {queries, b.add("Sub", {b.sizeOf(key, 2), b.sizeOf(newKey, 2)})});
  if (newKey->shape()[2] != query->shape()[2]) {
    // The last query sees every key, even if there are more new keys than queries.
    Tensor* isLast = b.add("Equal", {b.add("Add", {queries, 1.0}), b.sizeOf(query, 2)});
    lastSeen = b.add("Where", {isLast, b.sizeOf(key, 2), lastSeen});
  }
  return b.plus(total, penalty(b, b.add("LessOrEqual", {keys, b.withAxes(lastSeen, {1})}), query, -HUGE_VAL));
}

Tensor* scoresOf(NodeExpansion& b, Tensor* query, Tensor* key) {
  const float stated = b.attributes.real("scale", 0);
  const float scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<float>(widthOf(query)));
  const double cap = b.attributes.real("softcap", 0);
  Tensor* scores = b.add("MatMul", {b.add("Mul", {query, double{scale}}), b.permuted(key, {0, 1, 3, 2})});
  return cap > 0 ? b.add("Mul", {b.add("Tanh", {b.add("Div", {scores, cap})}), cap}) : scores;
}

Tensor* attend(NodeExpansion& b, Tensor* query, Tensor* key, Tensor* value, Tensor* mask) {
  return fromHeads(b, b.add("MatMul", {b.add("Softmax", {b.plus(scoresOf(b, query, key), mask)}), value}));
}

/// `all` has the queries, the keys and the values side by side, and `cache` has the past keys and values
/// stacked.
Tensors attendToProjections(NodeExpansion& b, Tensor* all, Tensor* padding, Tensor* cache, Tensor* bias) {
  const int64_t heads = b.attributes.get<int64_t>("num_heads");
  const Op* parts =
      b.addOp("Split", {all, b.attributes.integers("qkv_hidden_sizes", Integers(3, widthOf(all) / 3))},
              {{"axis", 2}}, 3);
  const auto past = [&](int64_t index) {
    return cache ? b.add("Gather", {cache, wholeNumber(index)}) : nullptr;
  };
  Tensor* query = toHeads(b, parts->output(0), heads);
  Tensor* newKey = toHeads(b, parts->output(1), heads);
  Tensor* key = after(b, past(0), newKey);
  Tensor* value = after(b, past(1), toHeads(b, parts->output(2), heads));
  Tensor* result = attend(b, query, key, value, masks(b, query, key, newKey, padding, bias));
  if (key->shape() != value->shape()) return {result};
  return {result, b.add("Concat", {b.withAxes(key, {0}), b.withAxes(value, {0})}, {{"axis", 0}})};
}

Tensors attention(NodeExpansion& b) {
  Tensor* all = b.plus(b.add("MatMul", {b.input(0, 3), b.input(1, 2)}), b.optional(2));
  return attendToProjections(b, all, b.optional(3), b.optional(4) ? b.input(4, 5) : nullptr, b.optional(5));
}

Tensors quantisedAttention(NodeExpansion& b) {
  Tensor* sums = b.add("MatMulInteger", {b.input(0, 3), b.input(1, 2), b.optional(6), b.optional(7)});
  Tensor* all = b.add("Mul", {b.cast(sums, b.input(3)->type()), b.add("Mul", {b.input(3), b.input(4)})});
  return attendToProjections(b, b.plus(all, b.input(2)), b.optional(5),
                             b.optional(8) ? b.input(8, 5) : nullptr, nullptr);
}

Tensors multiHeadAttention(NodeExpansion& b) {
  const int64_t heads = b.attributes.get<int64_t>("num_heads");
  int64_t start = 0;
  const auto projected = [&](Tensor* x) {
    if (x->rank() == 4 || !b.optional(3)) return toHeads(b, x, heads);
    start += widthOf(x);
    return toHeads(b, b.plus(x, b.cut(b.input(3, 1), 0, start - widthOf(x), start)), heads);
  };
  Tensor* query = projected(b.input(0, 3));
  Tensor* newKey = projected(b.input(1));
  Tensor* key = after(b, b.optional(6), newKey);
  Tensor* value = after(b, b.optional(7), projected(b.input(2)));
  return {attend(b, query, key, value, masks(b, query, key, newKey, b.optional(4), b.optional(5))), key,
          value};
}

/// GroupQueryAttention. A position counts an item's tokens from its first. The cache may be longer than what
/// it holds: new entries go after each item's own past, and zeros follow them.
class GroupedAttention {
 public:
  explicit GroupedAttention(NodeExpansion& builder)
      : b_(builder),
        heads_(builder.attributes.get<int64_t>("num_heads")),
        keyHeads_(builder.attributes.get<int64_t>("kv_num_heads")),
        window_(builder.attributes.integer("local_window_size", -1)),
        isCausal_(builder.attributes.flag("causal", true)),
        slides_(builder.isOn("sliding_window_cache")) {}

  Tensors build() {
    checkAttributes();
    splitHeads();
    findPositions();
    query_ = prepared(query_, 14, "q_norm_epsilon");
    key_ = prepared(key_, 15, "k_norm_epsilon");

    // A window may drop entries that this step still reads, so its keys are not those of the new cache.
    Tensors cache = isUpdatedInPlace() ? Tensors{updated(3, key_), updated(4, value_)} : Tensors();
    Tensor* count = cache.empty() ? b_.add("Max", {total_, held_}) : b_.sizeOf(cache[0], 2);
    Tensor* slots = slides_ ? b_.add("Add", {oldestKept(past_), b_.upTo(b_.add("Add", {held_, length_}))})
                            : b_.withAxes(b_.upTo(count), {0});
    if (cache.empty()) cache = entriesAt(slots);
    Tensor* allowed = visible(slots);
    Tensor* scores = scoresOf(b_, query_, shared(cache[0]));
    Tensor* bias = biasAt(slots);
    Tensor* weights = softmax(b_.plus(scores, b_.plus(penalty(b_, allowed, query_, -HUGE_VAL), bias)));
    Tensor* result = fromHeads(b_, b_.add("MatMul", {weights, shared(cache[1])}));
    if (slides_) cache = entriesAt(b_.add("Add", {oldestKept(ends_), b_.upTo(held_)}));

    const int64_t shown = b_.attributes.integer("qk_output", 0);
    if (slides_ || (shown != 1 && shown != 2)) return {result, cache[0], cache[1]};
    Tensor* table = shown == 2 ? weights : b_.add("Where", {allowed, b_.plus(scores, bias), 0.0});
    return {result, cache[0], cache[1],
            b_.add("Slice", {table, Integers{0}, b_.withAxes(total_, {0}), Integers{3}})};
  }

 private:
  void checkAttributes() const {
    if (keyHeads_ < 1 || heads_ % keyHeads_ != 0)
      throw InputError("its ", heads_, " heads must be a multiple of its ", keyHeads_, " key heads");
    if (window_ == 0)
      throw InputError("its local_window_size is 0, which hides every key; use -1 for no window");
    if (!isCausal_ && window_ > 0)
      throw InputError("its local_window_size is ", window_, ", but must be -1 when causal is 0");
    if (slides_ && (window_ < 0 || provablyLess(b_.input(3, 4)->shape()[2], window_))) {
      throw InputError("its sliding_window_cache needs a local_window_size from 1 to the cache's length, ",
                       b_.input(3, 4)->shape()[2], ", but that is ", window_);
    }
  }

  void splitHeads() {
    Tensor* packed = b_.optional(1) ? nullptr : toHeads(b_, b_.input(0, 3), heads_ + 2 * keyHeads_);
    query_ = packed ? b_.cut(packed, 1, 0, heads_) : toHeads(b_, b_.input(0, 3), heads_);
    key_ = packed ? b_.cut(packed, 1, heads_, heads_ + keyHeads_) : toHeads(b_, b_.input(1, 3), keyHeads_);
    value_ =
        packed ? b_.cut(packed, 1, heads_ + keyHeads_, INT64_MAX) : toHeads(b_, b_.input(2, 3), keyHeads_);
  }

  Tensor* perItem(size_t index) { return b_.add("Reshape", {b_.toInt64(b_.input(index)), Integers{-1, 1}}); }

  void findPositions() {
    length_ = b_.sizeOf(query_, 2);
    total_ = b_.toInt64(b_.add("Reshape", {b_.input(6), Integers{}}));
    held_ = b_.optional(3) ? b_.sizeOf(b_.input(3, 4), 2) : b_.graph().addWeight(wholeNumber(0));
    ends_ = b_.add("Add", {perItem(5), 1.0});
    added_ = b_.optional(16) ? perItem(16) : length_;
    past_ = b_.add("Max", {b_.add("Sub", {ends_, added_}), 0.0});
    isPrompt_ = b_.optional(16) ? nullptr : b_.add("Equal", {length_, total_});
    if (isPrompt_) past_ = b_.add("Where", {isPrompt_, 0.0, past_});
    positions_ = b_.add("Add", {past_, b_.upTo(length_)});
    if (key_->shape()[2] == query_->shape()[2]) return;
    // A layer that shares another's cache has no new keys, and finds its queries' own in the past.
    Tensor* isShared = b_.add("Equal", {b_.sizeOf(key_, 2), 0.0});
    past_ = b_.add("Where", {isShared, ends_, past_});
    added_ = b_.add("Where", {isShared, 0.0, added_});
  }

  /// Normalises and rotates the queries or the new keys.
  Tensor* prepared(Tensor* x, size_t gain, const char* epsilon) {
    if (b_.optional(gain)) {
      x = b_.add("RMSNormalization", {x, b_.input(gain, 1)},
                 {{"epsilon", b_.attributes.real(epsilon, b_.attributes.real("qk_norm_epsilon", 1e-6F))}});
    }
    if (!b_.isOn("do_rotary")) return x;
    Tensor* positions = b_.optional(9) ? b_.input(9, 2) : positions_;
    if (b_.optional(9) && isPrompt_) {
      // In a first prompt, the positions of the whole batch start at the first id.
      Tensor* first = b_.cut(b_.cut(positions, 0, 0, 1), 1, 0, 1);
      positions = b_.add("Where", {isPrompt_, b_.add("Add", {first, positions_}), positions});
    } else if (b_.optional(16)) {
      // Padding may lie beyond the tables.
      positions = b_.add("Where", {b_.add("Less", {positions_, ends_}), positions, 0.0});
    }
    if (x->shape()[2] != query_->shape()[2])
      positions = b_.add("Slice", {positions, Integers{0}, b_.withAxes(b_.sizeOf(x, 2), {0}), Integers{1}});
    return rotated(b_, x, positions, b_.input(7, 2), b_.input(8, 2), b_.isOn("rotary_interleaved"));
  }

  /// The position in the first row of a windowed cache that has seen `count` tokens. When it is full, it
  /// drops all that the next token cannot see.
  Tensor* oldestKept(Tensor* count) {
    // This equals window - 1. The Gather fails if a dynamic cache is shorter than the window.
    Tensor* stillSeen = b_.add("Gather", {b_.upTo(held_), wholeNumber(window_ - 1)});
    Tensor* dropped = b_.add("Sub", {held_, stillSeen});
    Tensor* excess = b_.add("Max", {b_.add("Sub", {count, wholeNumber(window_)}), 0.0});
    return b_.add("Mul", {b_.add("Div", {excess, dropped}), dropped});
  }

  /// The keys and the values at the positions `slots`, which are [batch or 1, count].
  Tensors entriesAt(Tensor* slots) {
    Tensor* offsets = b_.add("Sub", {slots, past_});
    Tensor* isUsed = b_.add("Less", {offsets, added_});
    Tensor* rows = slides_ ? b_.add("Sub", {slots, oldestKept(past_)}) : slots;
    rows = b_.add("Where", {b_.add("Less", {offsets, 0.0}), rows,
                            b_.add("Where", {isUsed, b_.add("Add", {offsets, held_}), 0.0})});
    rows = b_.add("Expand", {b_.withAxes(rows, {1, 3}), Integers{1, keyHeads_, 1, widthOf(key_)}});
    const auto gathered = [&](size_t index, Tensor* current) {
      Tensor* entries =
          b_.add("GatherElements", {after(b_, b_.optional(index), current), rows}, {{"axis", 2}});
      return b_.add("Where", {b_.withAxes(isUsed, {1, 3}), entries, 0.0});
    };
    return {gathered(3, key_), gathered(4, value_)};
  }

  bool isUpdatedInPlace() const {
    const auto isState = [&](size_t index) {
      return b_.optional(index) && std::ranges::count(b_.stateInputs, b_.input(index)->name()) > 0;
    };
    return isState(3) && isState(4) && !slides_ && !b_.optional(16) && key_->shape()[2] == query_->shape()[2];
  }

  /// Unlike `entriesAt`, this leaves what a state holds beyond an item's new entries, which no query sees.
  Tensor* updated(size_t index, Tensor* current) {
    Tensor* past = b_.input(index, 4);
    if (!past->shape()[3].isConstant()) past = b_.add("Reshape", {past, Integers{0, 0, 0, widthOf(current)}});
    Tensor* missing = b_.withAxes(b_.add("Max", {b_.add("Sub", {total_, held_}), 0.0}), {0});
    Tensor* longer =
        b_.add("Pad", {past, b_.add("Concat", {Integers(6, 0), missing, Integers{0}}, {{"axis", 0}})});
    Tensor* rows = b_.add("Expand", {b_.withAxes(positions_, {1, 3}), b_.add("Shape", {current})});
    return b_.add("ScatterElements", {longer, rows, current}, {{"axis", 2}});
  }

  /// Whether each query sees each slot. A query that is padding sees what the last token does.
  Tensor* visible(Tensor* slots) {
    Tensor* last = b_.add("Sub", {ends_, 1.0});
    if (isCausal_) last = b_.add("Min", {positions_, last});
    Tensor* distances = b_.add("Sub", {b_.withAxes(last, {1, 3}), b_.withAxes(slots, {1, 2})});
    Tensor* allowed = b_.add("GreaterOrEqual", {distances, 0.0});
    return window_ < 0 ? allowed
                       : b_.add("And", {allowed, b_.add("Less", {distances, wholeNumber(window_)})});
  }

  /// Broadcasts `x` over the batch, the heads and the queries of `other`.
  Tensor* likeRowsOf(Tensor* x, Tensor* other) {
    Tensor* shape = b_.add("Concat", {b_.cut(b_.add("Shape", {other}), 0, 0, 3), Integers{1}}, {{"axis", 0}});
    return b_.add("Expand", {x, shape});
  }

  /// The bias has a column for each position so far, however long the cache is. Null if there is none.
  Tensor* biasAt(Tensor* slots) {
    if (!b_.optional(10)) return nullptr;
    Tensor* bias = b_.input(10, 4);
    Tensor* columns = b_.withAxes(b_.add("Min", {slots, b_.add("Sub", {b_.sizeOf(bias, 3), 1.0})}), {1, 2});
    return b_.add("GatherElements", {likeRowsOf(bias, columns), likeRowsOf(columns, bias)}, {{"axis", 3}});
  }

  /// A sink is one more score for each head, with no value. A smooth softmax has a sink of 0.
  Tensor* softmax(Tensor* scores) {
    if (!b_.optional(11) && !b_.isOn("smooth_softmax")) return b_.add("Softmax", {scores});
    Tensor* sink = b_.optional(11) ? b_.withAxes(b_.input(11, 1), {1, 2}) : b_.scalar(scores, 0);
    Tensor* all = b_.add("Concat", {likeRowsOf(sink, scores), scores}, {{"axis", 3}});
    return b_.cut(b_.add("Softmax", {all}), 3, 1, INT64_MAX);
  }

  /// Repeats each key head for the query heads that share it.
  Tensor* shared(Tensor* x) {
    if (heads_ == keyHeads_) return x;
    Tensor* repeated = b_.add("Expand", {b_.withAxes(x, {2}), Integers{1, 1, heads_ / keyHeads_, 1, 1}});
    Tensor* shape = b_.add("Shape", {x});
    shape =
        b_.add("Concat", {b_.cut(shape, 0, 0, 1), Integers{heads_}, b_.cut(shape, 0, 2, 4)}, {{"axis", 0}});
    return b_.add("Reshape", {repeated, shape}, {{"allowzero", 1}});
  }

  NodeExpansion& b_;
  int64_t heads_;
  int64_t keyHeads_;
  int64_t window_;
  bool isCausal_;
  bool slides_;
  Tensor* query_ = nullptr;
  Tensor* key_ = nullptr;
  Tensor* value_ = nullptr;
  Tensor* length_ = nullptr;     ///< of the queries
  Tensor* total_ = nullptr;      ///< the most tokens that any item has after this step
  Tensor* held_ = nullptr;       ///< the length of the cache that comes in
  Tensor* isPrompt_ = nullptr;   ///< null if the node gives the number of new tokens itself
  Tensor* past_ = nullptr;       ///< each item's tokens before this step, as [batch, 1]
  Tensor* added_ = nullptr;      ///< each item's new entries
  Tensor* ends_ = nullptr;       ///< each item's tokens after this step
  Tensor* positions_ = nullptr;  ///< of the queries, as [batch, length]
};

Tensors rotaryEmbedding(NodeExpansion& b) {
  Tensor* x = b.input(0);
  const int64_t stated = b.attributes.integer("rotary_embedding_dim", 0);
  const int64_t half = stated > 0 ? stated / 2 : widthOf(b.input(2, 2));
  const int64_t heads = b.attributes.integer("num_heads", 0);
  Tensor* byHead =
      toHeads(b, x, heads > 0 ? heads : std::max<int64_t>(widthOf(x) / std::max<int64_t>(2 * half, 1), 1));
  Tensor* positions = b.input(1);
  if (positions->rank() < 2)
    positions = b.withAxes(b.add("Add", {positions, b.upTo(b.sizeOf(byHead, 2))}), {0});
  Tensor* result = rotated(b, byHead, positions, b.cut(b.input(2), 1, 0, half), b.cut(b.input(3), 1, 0, half),
                           b.isOn("interleaved"));
  return {x->rank() == 4 ? result : fromHeads(b, result)};
}

/// For each of the `half` frequencies, whether it turns with time (0), height (1) or width (2).
Integers rotaryStreams(const Attributes& attributes, int64_t half) {
  const Integers sections = attributes.get<Integers>("mrope_section");
  const auto fits = [&](int64_t section) { return section >= 0 && section <= half; };
  if (sections.size() != 3 || !std::ranges::all_of(sections, fits) ||
      sections[0] + sections[1] + sections[2] != half)
    throw InputError("its mrope_section is ", sections, ", but must be three sizes that add up to ", half);
  const int64_t layout = attributes.integer("mrope_layout", 0);
  if (layout != 0 && layout != 1) throw InputError("its mrope_layout is ", layout, ", and kiln takes 0 or 1");
  Integers streams;
  for (int64_t stream = 0; stream < 3; ++stream) streams.insert(streams.end(), sections[stream], stream);
  if (layout == 0) return streams;
  for (int64_t i = 0; i < half; ++i) streams[i] = i / 3 < sections[i % 3] ? i % 3 : 0;
  return streams;
}

Tensors multimodalRotaryEmbedding(NodeExpansion& b) {
  Tensor* x = b.input(0);
  const int64_t stated = b.attributes.integer("rotary_embedding_dim", 0);
  const int64_t tableWidth = widthOf(b.input(2, 2));
  const int64_t half = stated > 0 ? stated / 2 : tableWidth;
  if (half < 1 || half > tableWidth)
    throw InputError("it rotates ", half, " pairs with a table of ", tableWidth, " frequencies");
  const int64_t heads = b.attributes.integer("num_heads", 0);
  Tensor* byHead = toHeads(b, x, heads > 0 ? heads : widthOf(x) / (2 * half));
  Tensor* byToken = b.add("Flatten", {b.permuted(b.input(1, 3), {1, 2, 0})}, {{"axis", 2}});
  Tensor* positions = b.add("Gather", {byToken, rotaryStreams(b.attributes, half)}, {{"axis", 1}});
  // Each token gets its own row of a new table, and the number of that row as its position.
  const auto rows = [&](Tensor* table) { return b.add("GatherElements", {table, positions}); };
  Tensor* tokens =
      b.add("Reshape", {b.upTo(b.sizeOf(positions, 0)), dimensionsOf(b, b.input(1), 1)}, {{"allowzero", 1}});
  Tensor* result = rotated(b, byHead, tokens, rows(b.input(2)), rows(b.input(3)), b.isOn("interleaved"));
  return {x->rank() == 4 ? result : fromHeads(b, result)};
}

}  // namespace

OperatorTable attentionOperators() {
  return {
      // rotary_embedding_dim has no effect without do_rotary.
      {"Attention",
       {attention,
        6,
        {"mask_filter_value", "num_heads", "qkv_hidden_sizes", "rotary_embedding_dim", "scale",
         "unidirectional"},
        {{"do_rotary", 0}, {"past_present_share_buffer", 0}}}},
      {"GroupQueryAttention",
       {[](NodeExpansion& b) { return GroupedAttention(b).build(); },
        17,
        {"causal", "do_rotary", "k_norm_epsilon", "kv_num_heads", "local_window_size", "num_heads",
         "q_norm_epsilon", "qk_norm_epsilon", "qk_output", "rotary_interleaved", "scale",
         "sliding_window_cache", "smooth_softmax", "softcap"},
        {{"k_quant_type", "NONE"}, {"kv_cache_bit_width", 0}, {"v_quant_type", "NONE"}},
        {12, 13}}},
      {"MRotaryEmbedding",
       {multimodalRotaryEmbedding,
        4,
        {"interleaved", "mrope_layout", "mrope_section", "num_heads", "rotary_embedding_dim"},
        {{"is_packed_batching", 0}, {"scale", 1.0F}}}},
      {"MultiHeadAttention",
       {multiHeadAttention, 8, {"mask_filter_value", "num_heads", "scale", "unidirectional"}}},
      {"QAttention",
       {quantisedAttention,
        9,
        {"mask_filter_value", "num_heads", "scale", "unidirectional"},
        {{"do_rotary", 0}, {"past_present_share_buffer", 0}}}},
      // In onnxruntime, neither is_packed_batching nor scale changes the result.
      {"RotaryEmbedding",
       {rotaryEmbedding,
        4,
        {"interleaved", "is_packed_batching", "num_heads", "rotary_embedding_dim", "scale"}}},
  };
}

}  // namespace kiln
