// FlexAttention becomes standard operators, with its two subgraphs written out in place.
#include <algorithm>

#include "lib/onnx/nodes/node_importer.h"
#include "lib/ops/graph_helpers.h"

namespace kiln {
namespace {

/// Repeats each head of the keys or the values for the heads of the queries that share it.
Tensor* forEachQueryHead(GraphBuilder& b, Tensor* x, Tensor* query) {
  const Expr& heads = query->shape()[1];
  const Expr& own = x->shape()[1];
  if (own == heads) return x;
  if (heads.isConstant() && own.isConstant() && (own == 0 || heads.constant() % own.constant() != 0))
    throw InputError("its ", heads, " query heads must be a multiple of its ", own, " key heads");
  Tensor* count = dimensionOf(b, query, 1);
  Tensor* owners = b.add("Div", {b.add("Range", {wholeNumber(0), count, wholeNumber(1)}),
                                 b.add("Div", {count, dimensionOf(b, x, 1)})});
  return b.add("Gather", {x, owners}, {{"axis", 1}});
}

}  // namespace

ImportedList NodeImporter::importFlexAttention(const NodeCall& call) {
  GraphBuilder b(*call.scope.graph, call.node.name());
  const auto input = [&](size_t index) {
    Tensor* x = call.input(index).asTensor();
    if (x->rank() != 4)
      throw InputError("its input ", quote(x->name()), " has the shape ", x->shape(),
                       ", but must have rank 4");
    return x;
  };
  Tensor* query = input(0);
  const ElementType precision = elementTypeOfCode(
      call.attributes.integer("softmax_precision", static_cast<int64_t>(arithmeticType(query->type()))));
  // Returns null if the subgraph has a problem, which has then been noted.
  const auto modified = [&](const char* name, Tensor* x) -> Tensor* {
    if (std::ranges::count(call.node.attribute(), name, &onnx::AttributeProto::name) == 0) return x;
    const ImportedList results = importBody(call, name, b.graph(), {{x}});
    if (results.empty()) return nullptr;
    Tensor* result = results[0].asTensor();
    if (results.size() != 1 || result->type() != x->type() || result->rank() != 4)
      throw InputError("its ", name, " must give one tensor of ", x->type(), x->shape());
    return result;
  };

  const ElementType wide = arithmeticType(query->type());
  Tensor* keys = b.add("Transpose", {forEachQueryHead(b, input(1), query)}, {{"perm", lastAxesSwapped(4)}});
  Tensor* scores = b.add("MatMul", {castTo(b, query, wide), castTo(b, keys, wide)});
  scores = call.attributes.contains("scale")
               ? b.add("Mul", {scores, double{call.attributes.real("scale", 1)}})
               : b.add("Div", {scores, b.add("Sqrt", {castTo(b, dimensionOf(b, query, 3), wide)})});
  scores = modified("score_mod", castTo(b, scores, precision));
  Tensor* weights = scores ? modified("prob_mod", b.add("Softmax", {scores})) : nullptr;
  if (!weights) return {};
  Tensor* values = castTo(b, forEachQueryHead(b, input(2), query), precision);
  return {{castTo(b, b.add("MatMul", {weights, values}), query->type())}};
}

}  // namespace kiln
