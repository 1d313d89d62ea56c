// Attention and rotary embedding.
#include "lib/ops/attention.h"

#include <cmath>
#include <limits>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

enum Input : uint8_t { Query, Key, ValueInput, Mask, PastKey, PastValue, ValidLengths };

/// Returns the input as [batch, heads, length, head size], whether it has rank 3 or 4.
const Stage& byHead(OpBuilder& op, size_t index, const char* headsAttribute) {
  const Stage& x = op.input(index, 3, 4);
  if (x.rank() == 4) return x;
  const int64_t heads = op.attributes().get<int64_t>(headsAttribute);
  const std::string message = concat("the hidden size ", x.shape[2], " must divide into ", heads, " heads");
  op.require(Expr(heads) - 1, message);
  op.require(-mod(x.shape[2], heads), message);
  const Expr width = floorDiv(x.shape[2], heads);
  return op.compute(x.type, {x.shape[0], heads, x.shape[1], width},
                    [&](const Indices& at) { return x({at[0], at[2], at[1] * width + at[3]}); });
}

/// Converts back to [batch, length, heads * head size].
const Stage& headsJoined(OpBuilder& op, const Stage& x) {
  const Expr& width = x.shape[3];
  return op.compute(x.type, {x.shape[0], x.shape[2], x.shape[1] * width}, [&](const Indices& at) {
    return x({at[0], floorDiv(at[2], width), at[1], mod(at[2], width)});
  });
}

const Stage& withPast(OpBuilder& op, size_t index, size_t pastIndex) {
  const Stage& current = byHead(op, index, "kv_num_heads");
  if (!op.hasInput(pastIndex)) return current;
  const Stages parts{&op.input(pastIndex, 4, 4), &current};
  return concatenated(op, parts, 2);
}

/// Which keys each query may see.
class Masks {
 public:
  /// `shape` is that of the scores.
  Masks(OpBuilder& op, Shape shape)
      : op_(op),
        shape_(std::move(shape)),
        left_(window("left_window_size")),
        right_(window("right_window_size")) {
    if (op.attributes().flag("is_causal")) right_ = 0;
    if (op.hasInput(PastKey) != op.hasInput(PastValue) || (op.hasInput(PastKey) && op.hasInput(ValidLengths)))
      throw InputError(
          "it must have both of past_key and past_value or neither, and no nonpad_kv_seqlen with them");
    if (op.hasInput(ValidLengths)) requireShape(op, ValidLengths, {shape_[0]});
    if (!op.hasInput(Mask)) return;
    const Shape& mask = op.input(Mask, 1, 4).shape;
    requireBroadcastable(op, mask, replaced(shape_, 3, mask.back()));
    op.require(shape_[3] - mask.back(), concat("the mask ", mask, " must not be longer than the keys"));
  }

  /// The score with a float mask added, or minus infinity if the key is hidden.
  Value applied(Value score, const Indices& at) const {
    if (op_.hasInput(Mask)) {
      // A mask may stop short of the last keys, which are then hidden.
      const Stage& mask = op_.input(Mask);
      const Value entry = loadBroadcast(mask, at, replaced(shape_, 3, mask.shape.back()));
      score = guard(
          {mask.shape.back() - 1 - at[3]},
          mask.type == ElementType::Bool ? where(entry, score, masked) : score + cast(entry, score.type()),
          number(score.type(), masked));
    }
    // With an external cache the queries are its last positions. With past_key they come after it.
    Value position = asInt32(at[2] + (op_.hasInput(PastKey) ? op_.input(PastKey).shape[2] : 0));
    const Value key = asInt32(at[3]);
    if (op_.hasInput(ValidLengths)) {
      const Value length =
          cast(clip(op_.input(ValidLengths)({at[0]}), 0, Expr::largestSize), ElementType::Int32);
      position = length + asInt32(at[2] - shape_[2]);
      score = where(less(key, length), score, masked);
    }
    if (right_ == 0) score = where(lessEqual(key, position), score, masked);
    if (right_ > 0) score = where(lessEqual(key - position, static_cast<double>(right_)), score, masked);
    if (left_ >= 0) score = where(lessEqual(position - key, static_cast<double>(left_)), score, masked);
    return score;
  }

  /// Whether each query has no key, or null if all have one. As in the standard, the masks alone decide that,
  /// so a NaN among the scores stays a NaN.
  const Stage* emptyRows(ElementType type) const {
    const Tensor* mask = op_.op().input(Mask);
    const bool hasLengths = op_.hasInput(ValidLengths);
    if (op_.attributes().contains(raisedMark) ||
        (!hasLengths && left_ < 0 && (!mask || (right_ < 0 && leavesEveryQueryAKey(*mask)))))
      return nullptr;
    const Shape own = joined(Shape(mask ? 4 - mask->rank() : 4, 1), mask ? mask->shape() : Shape());
    Shape shape = shape_;
    if (own[0] == 1 && !hasLengths) shape[0] = 1;
    if (own[1] == 1) shape[1] = 1;
    if (own[2] == 1 && left_ < 0 && right_ < 0) shape[2] = 1;
    return &reduceAxes(
        op_, ElementType::Bool, shape, {3}, Opcode::Max,
        [&](const Indices& at) { return applied(number(type, 0), at); },
        [](const Value& most) { return equal(most, masked); });
  }

 private:
  int64_t window(const char* name) const {
    const int64_t size = op_.attributes().integer(name, -1);
    if (size < -1) throw InputError("its ", name, " is ", size, ", but must be -1 or more");
    return std::min(size, Expr::largestSize);
  }

  OpBuilder& op_;
  Shape shape_;
  /// How many positions a query sees before and after its own, or -1 for all.
  int64_t left_;
  int64_t right_;
};

void attention(OpBuilder& op) {
  const Attributes& attributes = op.attributes();
  const Stage& query = byHead(op, Query, "q_num_heads");
  const Stage& key = withPast(op, Key, PastKey);
  const Stage& value = withPast(op, ValueInput, PastValue);
  op.requireEqual(query.shape[0], key.shape[0], "the batch sizes of the queries and the keys");
  for (size_t axis = 0; axis < 3; ++axis)
    op.requireEqual(key.shape[axis], value.shape[axis],
                    concat("dimension ", axis, " of the keys and of the values"));
  const Expr width =
      op.requireEqual(query.shape[3], key.shape[3], "the head sizes of the queries and the keys");
  op.require(-mod(query.shape[1], key.shape[1]), "the query heads must be a multiple of the key heads");
  const Expr groupSize = floorDiv(query.shape[1], key.shape[1]);
  const double cap = attributes.real("softcap", 0);

  const ElementType wide = arithmeticType(query.type);
  const Shape shape = replaced(query.shape, 3, key.shape[2]);
  const Stage& scores = op.compute(wide, shape, [&](const Indices& at) {
    const Expr inner = op.program().index(width);
    const Value sum = contract({inner}, query(replaced(at, 3, inner)),
                               key({at[0], floorDiv(at[1], groupSize), at[3], inner}));
    if (attributes.contains("scale")) return sum * attributes.real("scale", 1);
    return width.isConstant() ? sum * (1 / std::sqrt(width.constant())) : sum / sqrt(countAs(wide, width));
  });
  const Masks masks(op, shape);
  const StageBody capped = [&](const Indices& at) {
    return cap == 0 ? scores(at) : apply(Opcode::Tanh, scores(at) / cap) * cap;
  };
  const Stage& logits =
      op.compute(wide, shape, [&](const Indices& at) { return masks.applied(capped(at), at); });
  const Stage& weights = softmaxAlong(op, logits, 3);
  const Stage* isEmpty = masks.emptyRows(wide);
  const auto unlessEmpty = [&](const Value& result, const Indices& at) {
    return isEmpty ? where(loadReduced(*isEmpty, at), 0, result) : result;
  };
  const Stage& mixed = op.compute(query.type, replaced(shape, 3, value.shape[3]), [&](const Indices& at) {
    const Expr inner = op.program().index(shape[3]);
    return unlessEmpty(contract({inner}, weights(replaced(at, 3, inner)),
                                cast(value({at[0], floorDiv(at[1], groupSize), inner, at[3]}), wide)),
                       at);
  });

  op.setOutput(0, op.input(Query).rank() == 4 ? mixed : headsJoined(op, mixed));
  op.setOutput(1, key);
  op.setOutput(2, value);
  const int64_t shown = attributes.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3)
    throw InputError("its qk_matmul_output_mode is ", shown, ", but must be from 0 to 3");
  op.setOutput(3, op.compute(query.type, shape, [&](const Indices& at) {
    if (shown == 3) return unlessEmpty(weights(at), at);
    return shown == 0 ? scores(at) : shown == 1 ? capped(at) : logits(at);
  }));
}

/// The mask as floats to add to the scores, for all the keys.
Tensor* additiveMask(GraphBuilder& b, const Op& op) {
  Tensor* query = op.input(Query);
  Tensor* mask = op.input(Mask);
  if (mask->type() == ElementType::Bool) mask = b.add("Where", {mask, b.scalar(query, 0), masked});
  if (mask->type() != query->type()) mask = b.add("Cast", {mask}, toType(query->type()));
  if (mask->shape().back() == op.input(Key)->shape()[2]) return mask;
  Tensor* missing = b.add("Sub", {b.add("Gather", {b.add("Shape", {op.input(Key)}), Integers{2}}),
                                  b.add("Gather", {b.add("Shape", {mask}), Integers{-1}})});
  return b.add("Pad",
               {mask, b.add("Concat", {Integers(2 * mask->rank() - 1, 0), missing}, {{"axis", 0}}), masked});
}

/// This handles only the plain form, which is the one that the patterns produce.
Tensors decomposeAttention(GraphBuilder& b, const Op& op) {
  const Attributes& attributes = op.attributes();
  const Shape& shape = op.input(Query)->shape();
  if (op.inputs().size() > Mask + 1 || op.outputs().size() > 1 || shape.size() != 4 ||
      shape[1] != op.input(Key)->shape()[1] || !shape[3].isConstant() || attributes.flag("is_causal") ||
      attributes.real("softcap", 0) != 0 || attributes.integer("left_window_size", -1) >= 0 ||
      attributes.integer("right_window_size", -1) >= 0) {
    return {};
  }
  // If the pattern transposed the keys, this uses the original tensor.
  const Op* transpose = op.input(Key)->producer();
  const bool composes = transpose && transpose->type() == "Transpose";
  Integers order = composes ? permutationOf(*transpose) : allAxes(4);
  std::swap(order[2], order[3]);
  Tensor* keys = composes ? transpose->input(0) : op.input(Key);
  if (order != allAxes(4)) keys = b.add("Transpose", {keys}, {{"perm", order}});
  Tensor* scores = b.add("MatMul", {op.input(Query), keys});
  const double scale = attributes.real("scale", static_cast<float>(1 / std::sqrt(shape[3].constant())));
  if (scale != 1) scores = b.add("Mul", {scores, scale});
  const auto mixed = [&](Tensor* logits) {
    return b.add("MatMul", {b.add("Softmax", {logits}), op.input(ValueInput)});
  };
  if (!op.input(Mask)) return {mixed(scores)};
  Tensor* bias = additiveMask(b, op);
  scores = b.add("Add", {scores, bias});
  if (attributes.contains(raisedMark) || leavesEveryQueryAKey(*op.input(Mask))) return {mixed(scores)};
  // The scores of an empty row are replaced too, or its gradients would be NaN.
  Tensor* isEmpty = b.add("Equal", {b.add("ReduceMax", {bias, Integers{-1}}), masked});
  return {b.add("Where", {isEmpty, 0.0, mixed(b.add("Where", {isEmpty, 0.0, scores}))})};
}

void rotaryEmbedding(OpBuilder& op) {
  const Stage& x = byHead(op, 0, "num_heads");
  const int64_t stated = op.attributes().integer("rotary_embedding_dim", 0);
  const Expr rotated = stated == 0 ? x.shape[3] : Expr(stated);
  const Expr half = floorDiv(rotated, 2);
  op.require(min(x.shape[3] - rotated, -mod(rotated, 2)),
             concat("its rotary dimension must be even, and at most the head size ", x.shape[3]));
  const bool interleaved = op.attributes().flag("interleaved");
  const Shape tableShape{x.shape[0], x.shape[2], half};
  const auto table = [&](size_t index, const Indices& at) {
    const Stage& cache = op.input(index, op.hasInput(3) ? 2 : 3, op.hasInput(3) ? 2 : 3);
    op.require(cache.shape.back() - half,
               concat("the last dimension of its cache ", cache.shape, " must be at least ", half));
    const Stage& rows = op.hasInput(3) ? op.input(3, 2, 2) : cache;
    requireBroadcastable(op, sublist(rows.shape, 0, 2), sublist(tableShape, 0, 2));
    const Indices row =
        broadcastPosition(sublist(rows.shape, 0, 2), sublist(at, 0, 2), sublist(tableShape, 0, 2));
    if (!op.hasInput(3)) return cache(joined(row, {at[2]}));
    return atDataIndex(op, rows(row), cache.shape[0],
                       [&](const Expr& position) { return cache({position, at[2]}); });
  };
  const Stage& result = op.compute(x.type, x.shape, [&](const Indices& at) {
    const Expr pair = interleaved ? floorDiv(at[3], 2) : mod(at[3], half);
    const Expr isSecond = interleaved ? mod(at[3], 2) : floorDiv(at[3], half);
    const Value partner = x(replaced(at, 3, at[3] + (1 - 2 * isSecond) * (interleaved ? 1 : half)));
    const Indices entry{at[0], at[2], pair};
    return guard({rotated - 1 - at[3]},
                 x(at) * table(1, entry) + partner * table(2, entry) * countAs(x.type, 2 * isSecond - 1),
                 x(at));
  });
  op.setOutput(0, op.input(0).rank() == 4 ? result : headsJoined(op, result));
}

/// This handles only the plain form. It doubles the tables, which all layers share, instead of halving x.
Tensors decomposeRotaryEmbedding(GraphBuilder& b, const Op& op) {
  Tensor* x = op.input(0);
  if (op.input(3) || x->rank() != 4 || op.attributes().flag("interleaved") ||
      op.input(1)->shape().back() * 2 != x->shape()[3])
    return {};
  const auto side = [&](Tensor* first, Tensor* second) {
    return b.add("Concat", {first, second}, {{"axis", -1}});
  };
  const auto forHeads = [&](Tensor* table) { return b.add("Unsqueeze", {table, Integers{1}}); };
  const Op* halves = b.addOp("Split", {x}, {{"axis", -1}}, 2);
  Tensor* direct = b.add("Mul", {x, forHeads(side(op.input(1), op.input(1)))});
  Tensor* crossed = b.add("Mul", {side(halves->output(1), halves->output(0)),
                                  forHeads(side(b.add("Neg", {op.input(2)}), op.input(2)))});
  return {b.add("Add", {direct, crossed})};
}

}  // namespace

bool leavesEveryQueryAKey(const Tensor& mask) {
  const std::optional<Array>& value = mask.facts().value;
  if (!value || value->size() == 0 || mask.rank() == 0) return false;
  const double hidden = mask.type() == ElementType::Bool ? 0 : masked;
  const int64_t keys = value->shape().back();
  for (int64_t row = 0; row < value->size(); row += keys) {
    int64_t key = 0;
    while (key < keys && value->realAt(row + key) == hidden) ++key;
    if (key == keys) return false;
  }
  return true;
}

void registerAttention() {
  registerOp("Attention", attention);

  registerOp("RotaryEmbedding", rotaryEmbedding);
  registerProperties({"Attention"}, {Normalises, Expensive});
  registerProperties({"RotaryEmbedding"}, {Averages});
  registerDecomposition("Attention", {decomposeAttention, 23});
  registerDecomposition("RotaryEmbedding", {decomposeRotaryEmbedding, 23});
}

}  // namespace kiln::ops
