// Two Ifs on one condition become one.
#include <algorithm>

#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

/// Whether any of the tensors is computed from a result of `source`.
bool dependsOn(Tensors tensors, const Op& source) {
  std::unordered_set<const Op*> seen;
  while (!tensors.empty()) {
    const Op* producer = tensors.back() ? tensors.back()->producer() : nullptr;
    tensors.pop_back();
    if (producer == &source) return true;
    if (producer && seen.insert(producer).second)
      tensors.insert(tensors.end(), producer->inputs().begin(), producer->inputs().end());
  }
  return false;
}

Graph* joinBranches(const Op& first, const Op& second, const char* name, const Tensors& captured) {
  Ir& ir = first.graph().getIr();
  Graph& branch = ir.addGraph(ir.uniqueName(name));
  TensorMap inner;
  for (const Tensor* tensor : captured) inner[tensor] = branch.addParameter("", *tensor);
  Tensors outputs;
  for (const Op* op : {&first, &second}) {
    Tensors arguments;
    for (size_t i = 1; i < op->inputs().size(); ++i) arguments.push_back(inner.at(op->input(i)));
    const Tensors results = inlineGraph(*op->attributes().get<Graph*>(name), branch, arguments);
    for (size_t i = 0; i < results.size(); ++i) outputs.push_back(inner[op->output(i)] = results[i]);
  }
  branch.setOutputs(outputs);
  return &branch;
}

/// `second` may read the results of `first` directly, but not through other operators.
bool merge(Op& first, Op& second) {
  Tensors captured;
  for (const Op* op : {&first, &second}) {
    for (size_t i = 1; i < op->inputs().size(); ++i) {
      Tensor* tensor = op->input(i);
      if (tensor->producer() != &first && std::ranges::count(captured, tensor) == 0)
        captured.push_back(tensor);
    }
  }
  if (first.makesSizes() || dependsOn(captured, first) || dependsOn(captured, second)) return false;
  OpSpec spec{"If", {first.input(0)}, {{"captured", std::ssize(captured)}}, {}, first.name()};
  spec.inputs.insert(spec.inputs.end(), captured.begin(), captured.end());
  for (const char* name : {"then_branch", "else_branch"})
    spec.attributes[name] = joinBranches(first, second, name, captured);
  spec.outputNames.resize(first.outputs().size() + second.outputs().size());
  Graph& graph = first.graph();
  const Tensors results = graph.addOp(std::move(spec))->outputs();
  const auto middle = results.begin() + std::ssize(first.outputs());
  graph.replaceOp(&second, {middle, results.end()});
  graph.replaceOp(&first, {results.begin(), middle});
  return true;
}

bool mergeWithSibling(Match& match) {
  const std::vector<Op*> siblings = match.input(0)->consumers();
  return std::ranges::any_of(siblings, [&](Op* other) {
    return other != &match.root() && other->type() == "If" && other->input(0) == match.input(0) &&
           merge(match.root(), *other);
  });
}

}  // namespace

void registerBranchMerging() {
  registerPattern({"merge_if_with_same_cond", {"If"}, mergeWithSibling, false, true});
}

}  // namespace kiln::patterns
