#include "kiln/ir/decomposition.h"

namespace kiln {
namespace {

std::map<std::string, Decomposition>& decompositions() {
  static auto* const registry = new std::map<std::string, Decomposition>;  // outlives the statics of plugins
  return *registry;
}

bool decomposeOp(Op& op, const Decomposition& decomposition) {
  GraphBuilder builder(op.graph(), op.name());
  const Tensors results = decomposition.build(builder, op);
  if (results.empty()) return false;
  for (size_t i = 0; i < std::min(results.size(), op.outputs().size()); ++i) {
    const Tensor& promised = *op.output(i);
    if (results[i] && results[i]->type() == promised.type() && results[i]->rank() == promised.rank() &&
        (!isStatic(promised.shape()) || results[i]->shape() == promised.shape())) {
      continue;
    }
    throw InternalError("its output ", i, " is not the ", promised.type(), promised.shape(),
                        " of the shape rule");
  }
  op.graph().replaceOp(&op, results);
  for (const Tensor* input : op.inputs()) op.graph().eraseIfUnused(input ? input->producer() : nullptr);
  return true;
}

}  // namespace

void registerDecomposition(const std::string& type, Decomposition decomposition) {
  decompositions().emplace(type, std::move(decomposition));
}

bool decompose(Ir& ir, const std::function<bool(const Op&, const Decomposition&)>& wanted) {
  constexpr int deepest = 16;
  for (int depth = 0;; ++depth) {
    bool changed = false;
    for (const Graph* graph : ir.getAllGraphs()) {
      for (Op* op : graph->ops()) {
        const auto found = decompositions().find(op->type());
        if (op->isErased() || found == decompositions().end() || !wanted(*op, found->second)) continue;
        const std::string subject = describe(*op);
        try {
          if (depth == deepest) throw InternalError("it keeps decomposing into itself");
          changed = op->graph().passingOnMarks([&] { return decomposeOp(*op, found->second); }) || changed;
        } catch (const std::runtime_error& error) {
          throw InternalError("the decomposition of the ", subject, " failed: ", error.what());
        }
      }
    }
    if (!changed) return depth > 0;
    ir.verify();
  }
}

}  // namespace kiln
