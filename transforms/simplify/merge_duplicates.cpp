#include "transforms/transforms.h"

namespace kiln {

std::string signatureOf(const Op& op) {
  std::string text = concat(op.type(), ' ', op.outputs().size());
  for (const auto& [name, value] : op.attributes()) {
    std::string content = toString(value);
    if (const auto* array = std::get_if<Array>(&value)) content += array->bytes().view();
    text += concat(' ', name, value.index(), ':', content.size(), ':', content);
  }
  return text;
}

bool mergeDuplicateOps(Graph& graph) {
  std::map<std::pair<std::string, Tensors>, const Op*> ops;
  // Exporters work out the same sizes over and over, from different tensors.
  std::map<std::tuple<ElementType, Shape, std::vector<Expr>>, Tensor*> sizeLists;
  bool changed = false;
  for (Op* op : graph.ops()) {
    // A merged Identity would only be replaced by another one, to keep the output's name.
    if (op->isRandom() || op->type() == "Identity") continue;
    const Op*& first = ops.emplace(std::pair(signatureOf(*op), op->inputs()), op).first->second;
    Tensors earlier = first->outputs();
    Tensor* result = op->output();
    if (result->facts().elements && op->outputs().size() == 1 && op->requirements().empty() &&
        !op->makesSizes()) {
      earlier = {
          sizeLists
              .emplace(std::tuple(result->type(), result->shape(), *result->facts().elements), earlier[0])
              .first->second};
      first = earlier[0]->producer();
    }
    if (earlier[0] == result) continue;
    graph.replaceOp(op, earlier);
    changed = true;
  }
  return changed;
}

// An ordered map compares only as far as the first difference, so large weights are not read whole.
bool mergeDuplicateWeights(Graph& graph) {
  std::map<std::tuple<ElementType, Integers, std::string_view>, Tensor*> weights;
  bool changed = false;
  for (Tensor* weight : graph.weights()) {
    if (weight->isOutput() || !weight->isUsed()) continue;
    const Array& data = weight->data();
    Tensor* first =
        weights.emplace(std::tuple(data.type(), data.shape(), data.bytes().view()), weight).first->second;
    if (first == weight) continue;
    graph.replaceUses(weight, first);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
