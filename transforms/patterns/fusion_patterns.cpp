// Replaces pairs of operators with one operator that does the work of both.
#include <algorithm>

#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

using namespace form;

bool fuseMatMulAndAdd(Match& match) {
  Tensor* left = nullptr;
  Tensor* right = nullptr;
  Tensor* bias = nullptr;
  if (!match.matches(op("Add", {op("MatMul", {any(left), any(right)}), constant(bias)}))) return false;
  if (left->rank() != 2 || right->rank() != 2 || !isReal(left->type()) ||
      bias->shape() != Shape{right->shape()[1]})
    return false;
  return match.replace(match.add("Gemm", {left, right, bias}));
}

/// A batched matmul whose result is reshaped anyway becomes a Gemm of flattened rows. That saves an operator
/// if another matmul shares the flattening, or if it merges with an earlier Reshape.
bool fuseBatchedMatMulAndAdd(Match& match) {
  Tensor* left = nullptr;
  Tensor* right = nullptr;
  Tensor* bias = nullptr;
  if (!match.matches(
          op("Reshape", {op("Add", {op("MatMul", {any(left), constant(right)}), constant(bias)})})))
    return false;
  if (left->rank() < 3 || !isStatic(left->shape()) || product(match.input(0)->shape()) == 0 ||
      right->rank() != 2 || !isReal(left->type()) || bias->shape() != Shape{right->shape()[1]} ||
      !isStatic(match.root().output()->shape()))
    return false;
  const auto flattens = [&](const Op* other) {
    return other->type() == "MatMul" || (other->type() == "Reshape" && other->output()->shape().size() == 2);
  };
  if (std::ranges::count_if(left->consumers(), flattens) < 2 &&
      !(left->producer() && left->producer()->type() == "Reshape"))
    return false;
  Tensor* rows = match.add("Reshape", {left, Integers{-1, left->shape().back().constant()}});
  return match.replace(match.add(
      "Reshape", {match.add("Gemm", {rows, right, bias}), evaluate(match.root().output()->shape())}));
}

bool fusePadIntoConv(Match& match) {
  const Op* pad = match.absorb(match.input(0), "Pad");
  Attributes attributes = match.root().attributes();
  if (!pad || pad->input(3) || pad->attributes().text("mode", "constant") != "constant" ||
      (pad->input(2) && !isFilledWith(pad->input(2), 0)))
    return false;
  const std::string automatic = attributes.text("auto_pad", "NOTSET");
  const auto extra = integerValues(pad->input(1));
  if (!extra || automatic.starts_with("SAME")) return false;
  const size_t rank = match.input(0)->rank();
  Integers pads = automatic == "VALID" ? Integers() : attributes.integers("pads");
  pads.resize(2 * (rank - 2));
  for (size_t i = 0; i < extra->size(); ++i) {
    if ((*extra)[i] < 0 || (i % rank < 2 && (*extra)[i] != 0)) return false;
    if (i % rank >= 2) pads[i / rank * (rank - 2) + i % rank - 2] += (*extra)[i];
  }
  attributes["pads"] = pads;
  attributes.erase("auto_pad");
  return match.replace(match.add("Conv", {pad->input(0), match.input(1), match.input(2)}, attributes));
}

bool fuseUnsqueezeIntoReduction(Match& match) {
  const Op* reduction = match.input(0)->producer();
  if (!reduction || !reduction->type().starts_with("Reduce") ||
      reduction->attributes().flag("keepdims", true))
    return false;
  Integers axes = integerValues(match.input(1)).value_or(Integers());
  for (int64_t& axis : axes) axis = positiveAxis(axis, match.root().output()->rank());
  std::ranges::sort(axes);
  if (axes != reducedAxesOf(*reduction)) return false;
  Attributes attributes = reduction->attributes();
  attributes["keepdims"] = int64_t{1};
  match.absorb(match.input(0), reduction->type());
  return match.replace(match.add(reduction->type(), {reduction->input(0), reduction->input(1)}, attributes));
}

/// This is limited to the types for which other runtimes implement OneHot.
bool fuseCastIntoOneHot(Match& match) {
  const Op* oneHot = match.absorb(match.input(0), "OneHot");
  const ElementType type = match.root().output()->type();
  if (!oneHot || (type != ElementType::Float32 && type != ElementType::Int64) ||
      oneHot->input(0)->type() != ElementType::Int64 || oneHot->input(1)->type() != ElementType::Int64)
    return false;
  return match.replace(match.add(
      "OneHot", {oneHot->input(0), oneHot->input(1), match.add("Cast", {oneHot->input(2)}, toType(type))},
      oneHot->attributes()));
}

/// A Cast does not depend on the second input, which only supplied the type.
bool replaceCastLike(Match& match) {
  Attributes attributes = match.root().attributes();
  attributes.merge(toType(match.input(1)->type()));
  return match.replace(match.add("Cast", {match.input(0)}, attributes));
}

}  // namespace

void registerFusions() {
  define("fuse_cast_into_onehot", {"Cast"}, fuseCastIntoOneHot);
  define("fuse_matmul_add_into_gemm", {"Add", "Reshape"},
         [](Match& match) { return fuseMatMulAndAdd(match) || fuseBatchedMatMulAndAdd(match); });
  define("fuse_pad_into_conv", {"Conv"}, fusePadIntoConv);
  define("fuse_unsqueeze_into_reduce", {"Unsqueeze"}, fuseUnsqueezeIntoReduction);
  define("replace_castlike", {"CastLike"}, replaceCastLike);
}

}  // namespace kiln::patterns
