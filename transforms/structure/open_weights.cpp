#include <algorithm>
#include <ranges>

#include "lib/ops/properties.h"
#include "transforms/transforms.h"

namespace kiln {

std::unordered_set<const Tensor*> findSettings(const Graph& graph) {
  std::unordered_set<const Tensor*> settings;
  for (const Op* op : graph.ops() | std::views::reverse) {
    const bool feedsOne =
        !hasProperty(*op, ops::ReadsOnlyShape) &&
        std::ranges::any_of(op->outputs(), [&](const Tensor* output) { return settings.contains(output); });
    for (size_t i = 0; i < op->inputs().size(); ++i) {
      if (feedsOne || op->needsValueOf(i)) settings.insert(op->input(i));
    }
  }
  return settings;
}

Strings floatWeights(const Ir& ir) {
  const Graph& graph = ir.getMainGraph();
  const std::unordered_set<const Tensor*> settings = findSettings(graph);
  Strings names;
  for (const std::string& name : ir.info().initializers) {
    const Tensor* tensor = graph.findTensor(name);
    if (tensor && isReal(tensor->type()) && !settings.contains(tensor)) names.push_back(name);
  }
  return names;
}

void openWeights(Ir& ir) {
  Graph& graph = ir.getMainGraph();
  for (const std::string& name : floatWeights(ir)) {
    if (Tensor* tensor = graph.findTensor(name); tensor->isWeight()) graph.makeInput(tensor);
  }
  ir.verify();
}

}  // namespace kiln
