#include <algorithm>

#include "kiln/transforms/transforms.h"

namespace kiln {

bool removeIdentities(Graph& graph) {
  const auto isUsed = [](const Tensor* tensor) { return tensor->isOutput() || !tensor->consumers().empty(); };
  bool changed = false;
  for (Op* op : graph.ops()) {
    // An operator with requirements still has checking to do.
    if (!op->forwardsInput() || !op->requirements().empty()) continue;
    if (std::any_of(op->outputs().begin() + 1, op->outputs().end(), isUsed)) continue;
    // Both names belong to the model's interface, so an operator has to stand between them.
    Tensor* source = op->input(0);
    if (op->output()->isOutput() && (source->isInput() || source->isOutput())) continue;
    graph.replaceUses(op->output(), source);
    graph.eraseOp(op);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
