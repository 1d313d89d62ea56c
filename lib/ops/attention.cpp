// Attention and rotary embedding.
#include <cmath>
#include <limits>

#include "kiln/ops/common.h"

namespace kiln::ops {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

enum Input : uint8_t { Query, Key, ValueInput, Mask, PastKey, PastValue, ValidLengths };

/// [batch, heads, length, width], whichever of its two forms the input has.
const Stage& byHead(OpBuilder& op, size_t index, const char* headsAttribute) {
  const Stage& x = op.input(index, 3, 4);
  if (x.rank() == 4) return x;
  const int64_t heads = op.attributes().get<int64_t>(headsAttribute);
  const std::string message = concat("the width ", x.shape[2], " must divide into ", heads, " heads");
  op.require(Expr(heads) - 1, message);
  op.require(-mod(x.shape[2], heads), message);
  const Expr width = floorDiv(x.shape[2], heads);
  return op.compute(x.type, {x.shape[0], heads, x.shape[1], width},
                    [&](const Indices& at) { return x({at[0], at[2], at[1] * width + at[3]}); });
}

/// The reverse: [batch, length, heads * width].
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

Value applyMasks(OpBuilder& op, Value score, const Indices& at, const Shape& shape) {
  if (op.hasInput(Mask)) {
    // A mask may stop short of the last keys, which are then masked.
    const Stage& mask = op.input(Mask, 1, 4);
    const Expr length = mask.shape.back() == 1 ? shape[3] : mask.shape.back();
    requireBroadcastable(op, mask.shape, replaced(shape, 3, length));
    op.require(shape[3] - length, concat("the mask ", mask.shape, " must not be longer than the keys"));
    const Value entry = loadBroadcast(mask, at, replaced(shape, 3, length));
    score = guard(
        {length - 1 - at[3]},
        mask.type == ElementType::Bool ? where(entry, score, masked) : score + cast(entry, score.type()),
        number(score.type(), masked));
  }
  const auto position = [](const Expr& index) { return countAs(ElementType::Int32, index); };
  if (op.attributes().flag("is_causal")) {
    const Expr past = op.hasInput(PastKey) ? op.input(PastKey).shape[2] : 0;
    score = where(lessEqual(position(at[3]), position(at[2] + past)), score, masked);
  }
  if (op.hasInput(ValidLengths)) {
    op.requireEqual(op.input(ValidLengths, 1, 1).shape[0], shape[0], "the number of lengths and the batch");
    score = where(less(indexValue(at[3]), op.input(ValidLengths)({at[0]})), score, masked);
  }
  return score;
}

void attention(OpBuilder& op) {
  const Attributes& attributes = op.attributes();
  const Stage& query = byHead(op, Query, "q_num_heads");
  const Stage& key = withPast(op, Key, PastKey);
  const Stage& value = withPast(op, ValueInput, PastValue);
  op.requireEqual(query.shape[0], key.shape[0], "the batches of the queries and the keys");
  for (size_t axis = 0; axis < 3; ++axis)
    op.requireEqual(key.shape[axis], value.shape[axis], "the extents of the keys and the values");
  const Expr width = op.requireEqual(query.shape[3], key.shape[3], "the widths of the queries and the keys");
  op.require(-mod(query.shape[1], key.shape[1]), "the query heads must be a multiple of the key heads");
  const Expr groupSize = floorDiv(query.shape[1], key.shape[1]);
  const double cap = attributes.real("softcap", 0);
  if (cap != 0 && op.hasInput(Mask) && op.input(Mask).type != ElementType::Bool) {
    throw InputError(
        "ONNX 1.21 and 1.22 disagree on whether softcap comes before an additive mask; use a bool mask");
  }

  const ElementType wide = arithmeticType(query.type);
  const Shape shape = replaced(query.shape, 3, key.shape[2]);
  const Stage& scores = op.compute(wide, shape, [&](const Indices& at) {
    const Expr inner = op.program().index(width);
    const Value sum = contract({inner}, query(replaced(at, 3, inner)),
                               key({at[0], floorDiv(at[1], groupSize), at[3], inner}));
    if (attributes.contains("scale")) return sum * attributes.real("scale", 1);
    return width.isConstant() ? sum * (1 / std::sqrt(width.constant())) : sum / sqrt(countAs(wide, width));
  });
  const Stage& logits = op.compute(wide, shape, [&](const Indices& at) {
    return applyMasks(op, cap == 0 ? scores(at) : apply(Opcode::Tanh, scores(at) / cap) * cap, at, shape);
  });
  const Stage& weights = softmaxAlong(op, logits, 3);
  const Stage& mixed = op.compute(query.type, replaced(shape, 3, value.shape[3]), [&](const Indices& at) {
    const Expr inner = op.program().index(shape[3]);
    return contract({inner}, weights(replaced(at, 3, inner)),
                    cast(value({at[0], floorDiv(at[1], groupSize), inner, at[3]}), wide));
  });

  op.setOutput(0, op.input(Query).rank() == 4 ? mixed : headsJoined(op, mixed));
  op.setOutput(1, key);
  op.setOutput(2, value);
  const int64_t shown = attributes.integer("qk_matmul_output_mode", 0);
  op.setOutput(3, op.compute(query.type, shape, [&](const Indices& at) {
    if (shown == 1) return applyMasks(op, scores(at), at, shape);
    return (shown == 0 ? scores : shown == 2 ? logits : weights)(at);
  }));
}

/// Only the plain form, which is the one that patterns raise.
Tensors decomposeAttention(GraphBuilder& b, const Op& op) {
  const Attributes& attributes = op.attributes();
  const Shape& shape = op.input(Query)->shape();
  if (op.inputs().size() > Mask + 1 || op.outputs().size() > 1 || shape.size() != 4 ||
      shape[1] != op.input(Key)->shape()[1] || !shape[3].isConstant() || attributes.flag("is_causal") ||
      attributes.real("softcap", 0) != 0) {
    return {};
  }
  // Keys that were raised from a transposed form go back to it.
  const Op* transpose = op.input(Key)->producer();
  const bool composes = transpose && transpose->type() == "Transpose";
  Integers order = composes ? permutationOf(*transpose) : allAxes(4);
  std::swap(order[2], order[3]);
  Tensor* keys = composes ? transpose->input(0) : op.input(Key);
  if (order != allAxes(4)) keys = b.add("Transpose", {keys}, {{"perm", order}});
  Tensor* scores = b.add("MatMul", {op.input(Query), keys});
  const double scale = attributes.real("scale", static_cast<float>(1 / std::sqrt(shape[3].constant())));
  if (scale != 1) scores = b.add("Mul", {scores, scale});
  if (Tensor* mask = op.input(Mask)) {
    scores = mask->type() == ElementType::Bool ? b.add("Where", {mask, scores, masked})
                                               : b.add("Add", {scores, mask});
  }
  return {b.add("MatMul", {b.add("Softmax", {scores}), op.input(ValueInput)})};
}

void rotaryEmbedding(OpBuilder& op) {
  const Stage& x = byHead(op, 0, "num_heads");
  const int64_t stated = op.attributes().integer("rotary_embedding_dim", 0);
  const Expr rotated = stated == 0 ? x.shape[3] : Expr(stated);
  const Expr half = floorDiv(rotated, 2);
  op.require(min(x.shape[3] - rotated, -mod(rotated, 2)),
             concat("it must rotate an even part of the width ", x.shape[3]));
  const bool interleaved = op.attributes().flag("interleaved");
  const Shape tableShape{x.shape[0], x.shape[2], half};
  const auto table = [&](size_t index, const Indices& at) {
    const Stage& cache = op.input(index, op.hasInput(3) ? 2 : 3, op.hasInput(3) ? 2 : 3);
    op.require(cache.shape.back() - half,
               concat("its cache ", cache.shape, " must be at least ", half, " wide"));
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

/// Likewise. The tables are widened, and not the input narrowed, because every layer shares them.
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

void registerAttention() {
  registerOp("Attention", attention);

  registerOp("RotaryEmbedding", rotaryEmbedding);
  registerDecomposition("Attention", {decomposeAttention, 23});
  registerDecomposition("RotaryEmbedding", {decomposeRotaryEmbedding, 23});
}

}  // namespace kiln::ops
