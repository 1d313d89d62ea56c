#include <algorithm>
#include <ranges>

#include "kiln/transforms/transforms.h"

namespace kiln {

bool prune(Graph& graph) {
  const auto isUnused = [](const Tensor* tensor) {
    return !tensor->isOutput() && tensor->consumers().empty();
  };
  bool changed = false;
  for (Op* op : graph.ops() | std::views::reverse) {
    if (!std::ranges::all_of(op->outputs(), isUnused)) continue;
    graph.eraseOp(op);
    changed = true;
  }
  for (Tensor* weight : graph.weights()) {
    if (!isUnused(weight)) continue;
    graph.eraseWeight(weight);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
