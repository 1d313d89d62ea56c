#include "transforms/precision/retyper.h"

#include <algorithm>

#include "kiln/ir/builder.h"

namespace kiln {

ElementType Retyper::typeOf(const Tensor* tensor) const {
  const auto found = types_.find(tensor);
  return found == types_.end() ? tensor->type() : found->second;
}

Tensor* Retyper::convertedWeight(const Tensor* weight, ElementType type) {
  Tensor*& copy = weights_[{weight, type}];
  if (!copy) {
    copy = graph_.addWeight(weight->data().converted(type),
                            graph_.getIr().uniqueName(concat(weight->name(), '_', type)));
    weight->data().bytes().evict();
  }
  return copy;
}

Tensor* Retyper::castOf(Tensor* tensor, ElementType type) {
  Tensor*& cast = casts_[{tensor, type}];
  if (!cast) cast = graph_.add("Cast", {tensor}, toType(type));
  return cast;
}

void Retyper::feed(Op* op, size_t index, ElementType type) {
  Tensor* input = op->input(index);
  if (typeOf(input) == type) return;
  graph_.setInput(op, index, input->isWeight() ? convertedWeight(input, type) : castOf(input, type));
}

void Retyper::feedStoredAs(Op* op, size_t index, ElementType stored) {
  const Tensor* weight = op->input(index);
  graph_.setInput(op, index, castOf(convertedWeight(weight, stored), weight->type()));
}

void Retyper::finish() {
  Tensors outputs = graph_.outputs();
  for (Tensor* output : Tensors(outputs)) {
    if (typeOf(output) == output->type() || std::ranges::count(outputs, output) == 0) continue;
    Tensor* restored = castOf(output, output->type());
    const std::string name = output->name();
    graph_.rename(output, graph_.getIr().uniqueName(concat(name, '_', typeOf(output))));
    graph_.rename(restored, name);
    std::ranges::replace(outputs, output, restored);
  }
  graph_.setOutputs(outputs);
}

}  // namespace kiln
