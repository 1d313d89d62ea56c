#include <algorithm>
#include <ranges>

#include "transforms/transforms.h"

namespace kiln {

bool pruneOps(Graph& graph) {
  bool changed = false;
  for (Op* op : graph.ops() | std::views::reverse) {
    if (std::ranges::any_of(op->outputs(), &Tensor::isUsed)) continue;
    graph.eraseOp(op);
    changed = true;
  }
  return changed;
}

bool pruneWeights(Graph& graph) {
  bool changed = false;
  for (Tensor* weight : graph.weights()) {
    if (weight->isUsed()) continue;
    graph.eraseWeight(weight);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
