// The parts of an attention layer: its projections, its rotary embedding, and attention itself.
#include <algorithm>
#include <cmath>

#include "kiln/ir/decomposition.h"
#include "lib/ops/attention.h"
#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

using namespace form;

/// From this opset on, exports keep Attention and RotaryEmbedding as single nodes. Other runtimes broadcast
/// their inputs less freely than kiln does.
constexpr int64_t wholeFromOpset = 23;

/// Returns the constant bias that the only user of a projection adds to it, or null.
Tensor* biasAfter(const Op& matmul) {
  if (!hasOneUse(matmul.output())) return nullptr;
  const Op& add = *matmul.output()->consumers()[0];
  if (add.type() != "Add") return nullptr;
  Tensor* bias = add.input(add.input(0) == matmul.output() ? 1 : 0);
  return bias->facts().value && bias->shape() == Shape{matmul.input(1)->shape()[1]} ? bias : nullptr;
}

/// Merges three matmuls of one input into one matmul and a Split.
bool mergeProjections(Match& match) {
  constexpr size_t mostBytes = 32 << 20;
  std::vector<Op*> matmuls;
  for (Op* other : match.input(0)->consumers()) {
    const Tensor* weights = other->input(1);
    if (other->type() == "MatMul" && weights != match.input(0) && weights->facts().value &&
        weights->rank() == 2 && weights->facts().value->bytes().size() <= mostBytes &&
        other->output()->isUsed() && !other->keepsPrecision())
      matmuls.push_back(other);
  }
  if (matmuls.size() != 3 || std::ranges::count(matmuls, &match.root()) == 0) return false;
  std::ranges::sort(matmuls, {}, &Op::id);
  const bool biased =
      std::ranges::all_of(matmuls, [](const Op* matmul) { return biasAfter(*matmul) != nullptr; });
  std::vector<Source> weights;
  std::vector<Source> biases;
  Integers widths;
  for (const Op* matmul : matmuls) {
    weights.emplace_back(matmul->input(1));
    biases.emplace_back(biasAfter(*matmul));
    widths.push_back(matmul->input(1)->shape()[1].constant());
  }
  Tensor* all = match.add("MatMul", {match.input(0), match.add("Concat", weights, {{"axis", 1}})});
  if (biased) all = match.add("Add", {all, match.add("Concat", biases, {{"axis", 0}})});
  const Op* parts = match.addOp("Split", {all, widths}, {{"axis", -1}}, matmuls.size());
  for (size_t i = 0; i < matmuls.size(); ++i) {
    Op* last = biased ? matmuls[i]->output()->consumers()[0] : matmuls[i];
    match.graph().replaceUses(last->output(), parts->output(i));
    match.graph().eraseIfUnused(last);
  }
  return true;
}

/// Skips multiplications and divisions by a scalar, and accumulates them in `scale`.
Tensor* unscaled(Match& match, Tensor* tensor, double& scale) {
  const Op* producer = tensor->producer();
  if (!producer || !hasOneUse(tensor) || (producer->type() != "Mul" && producer->type() != "Div"))
    return tensor;
  const size_t side = producer->type() == "Mul" && scalarValue(producer->input(0)) ? 0 : 1;
  const auto factor = scalarValue(producer->input(side));
  if (!factor || !std::isnormal(*factor) || *factor < 0 ||
      producer->input(1 - side)->shape() != tensor->shape())
    return tensor;
  scale = producer->type() == "Mul" ? scale * *factor : scale / *factor;
  return unscaled(match, match.absorb(tensor, producer->type())->input(1 - side), scale);
}

/// This matches only float32, because in lower precision it matters where the scale is applied.
bool raiseAttention(Match& match) {
  const Op* softmax = match.absorb(match.input(0), "Softmax");
  if (!softmax || softmax->output()->rank() != 4 || softmax->output()->type() != ElementType::Float32 ||
      positiveAxis(softmax->attributes().integer("axis", -1), 4) != 3)
    return false;
  const Shape& shape = softmax->output()->shape();
  double scale = 1;
  Tensor* query = nullptr;
  Tensor* keys = nullptr;
  Tensor* mask = nullptr;
  const Form scores = [&](Match& inner, Tensor* tensor) {
    scale = 1;
    return tensor->shape() == shape &&
           inner.matches(unscaled(inner, tensor, scale), op("MatMul", {any(query), any(keys)}));
  };
  if (!match.matches(softmax->input(0), either(scores, op("Add", {scores, any(mask)})))) return false;
  query = unscaled(match, query, scale);
  keys = unscaled(match, keys, scale);
  for (const Tensor* operand : {query, keys, match.input(1)}) {
    if (operand->rank() != 4 || sublist(operand->shape(), 0, 2) != sublist(shape, 0, 2)) return false;
  }
  if (!query->shape()[3].isConstant() || !std::isnormal(static_cast<float>(scale))) return false;
  if (mask && (mask->rank() < 2 || mask->shape().back() != shape[3])) return false;
  Attributes attributes{{"scale", static_cast<float>(scale)}};
  // A fully masked row is NaN in the source model, but 0 in ONNX's Attention. The mark keeps the NaN.
  if (mask && !ops::leavesEveryQueryAKey(*mask)) {
    attributes[raisedMark] = 1;
  } else if (mask && match.graph().getIr().exportOpset() >= wholeFromOpset &&
             mask->shape()[mask->rank() - 2] != shape[2]) {
    return false;
  }
  Tensor* key = match.add("Transpose", {keys}, {{"perm", Integers{0, 1, 3, 2}}});
  return match.replace(match.add("Attention", {query, key, match.input(1), mask}, attributes));
}

/// Returns the first half of the last axis if the second half is known to equal it, and otherwise null.
Tensor* halfOf(Match& match, Tensor* table) {
  const auto last = static_cast<int64_t>(table->rank()) - 1;
  if (last < 0 || !table->shape().back().isConstant() || table->shape().back().constant() % 2 != 0)
    return nullptr;
  const int64_t half = table->shape().back().constant() / 2;
  if (const auto& value = table->facts().value) {
    for (int64_t i = 0; i < value->size(); ++i) {
      if (i / half % 2 == 0 && value->realAt(i) != value->realAt(i + half)) return nullptr;
    }
    return match.add("Slice", {table, Integers{0}, Integers{half}, Integers{-1}});
  }
  const Op* producer = table->producer();
  if (!producer) return nullptr;
  const std::string& type = producer->type();
  Tensor* source = producer->input(0);
  const int64_t axis = positiveAxis(producer->attributes().integer("axis", 0), source->rank());
  if (type == "Concat")
    return axis == last && producer->inputs() == Tensors{source, source} ? source : nullptr;
  const bool keepsHalves = type == "Cos" || type == "Sin" || type == "Cast" || type == "Unsqueeze" ||
                           (type == "Mul" && scalarValue(producer->input(1))) ||
                           (type == "Gather" && axis + 1 < std::ssize(source->shape())) ||
                           (type == "Slice" && std::ranges::count(slicedAxesOf(*producer), last) == 0);
  std::vector<Source> inputs(producer->inputs().begin(), producer->inputs().end());
  Tensor* inner = keepsHalves ? halfOf(match, source) : nullptr;
  inputs[0] = inner;
  return inner ? match.add(type, inputs, producer->attributes()) : nullptr;
}

/// Whether `part` is the first or the second half of the last axis of `x`. Its producer is absorbed.
bool isHalf(Match& match, Tensor* part, const Tensor* x, int64_t which) {
  const Op* cut = part->producer();
  const int64_t half = x->shape().back().constant() / 2;
  if (!cut || cut->input(0) != x || part->shape() != replaced(x->shape(), 3, half)) return false;
  if (cut->type() == "Split") return cut->outputs().size() == 2 && cut->output(which) == part;
  if (!match.absorb(part, "Slice") || slicedAxesOf(*cut) != Integers{3} ||
      (cut->input(4) && !isFilledWith(cut->input(4), 1)))
    return false;
  return isFilledWith(cut->input(1), static_cast<double>(which * half));
}

/// Matches x * cos + concat(-second half, first half) * sin.
bool raiseRotaryEmbedding(Match& match) {
  Tensor* first = nullptr;
  Tensor* second = nullptr;
  Tensor* rotated = nullptr;
  Tensor* sine = nullptr;
  Tensor* direct = nullptr;
  const Form crossed =
      op("Mul", {named(rotated, op("Concat", {op("Neg", {any(second)}), any(first)})), any(sine)});
  if (!match.matches(op("Add", {crossed, named(direct, op("Mul", {}))})) || !first->producer()) return false;
  Tensor* x = first->producer()->input(0);
  const Tensors& factors = direct->producer()->inputs();
  if (!x || x->rank() != 4 || !x->shape()[3].isConstant() || rotated->shape() != x->shape() ||
      rotated->producer()->inputs().size() != 2 || std::ranges::count(factors, x) != 1 ||
      !isReal(x->type()) || !isHalf(match, first, x, 0) || !isHalf(match, second, x, 1))
    return false;

  std::vector<Source> inputs{x};
  for (Tensor* table : {factors[factors[0] == x ? 1 : 0], sine}) {
    const Shape shape = joined(Shape(4 - std::min<size_t>(table->rank(), 4), 1), table->shape());
    if (table->rank() < 2 ||
        shape != Shape{shape[0] == 1 ? 1 : x->shape()[0], 1, x->shape()[2], x->shape()[3]})
      return false;
    Tensor* half = halfOf(match, table);
    if (!half) return false;
    if (half->rank() != 3)
      half =
          match.add(half->rank() == 2 ? "Unsqueeze" : "Squeeze", {half, Integers{half->rank() == 2 ? 0 : 1}});
    if (shape[0] != x->shape()[0] && match.graph().getIr().exportOpset() >= wholeFromOpset) {
      half = match.add("Expand",
                       {half, match.add("Concat", {match.add("Shape", {x}, {{"end", 1}}), Integers{1, 1}},
                                        {{"axis", 0}})});
    }
    inputs.emplace_back(half);
  }
  return match.replace(match.add("RotaryEmbedding", inputs));
}

}  // namespace

void registerAttention() {
  define("attention_pattern", {"MatMul"}, raiseAttention);
  define("fused_attention", {"MatMul"}, mergeProjections);
  define("rotary_embedding_pattern", {"Add"}, raiseRotaryEmbedding);
}

}  // namespace kiln::patterns
