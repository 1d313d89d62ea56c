// Attention. Its function body in libonnx is not used, because releases of ONNX differ in it.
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

  const Expr& depth = mixed.shape[3];
  op.setOutput(0,
               op.input(Query).rank() == 4
                   ? mixed
                   : op.compute(query.type, {shape[0], shape[2], shape[1] * depth}, [&](const Indices& at) {
                       return mixed({at[0], floorDiv(at[2], depth), at[1], mod(at[2], depth)});
                     }));
  op.setOutput(1, key);
  op.setOutput(2, value);
  const int64_t shown = attributes.integer("qk_matmul_output_mode", 0);
  op.setOutput(3, op.compute(query.type, shape, [&](const Indices& at) {
    if (shown == 1) return applyMasks(op, scores(at), at, shape);
    return (shown == 0 ? scores : shown == 2 ? logits : weights)(at);
  }));
}

}  // namespace

void registerAttention() { registerOp("Attention", attention); }

}  // namespace kiln::ops
