#include "transforms/autodiff/backward.h"

#include <algorithm>
#include <ranges>

#include "kiln/ir/decomposition.h"
#include "kiln/ir/gradient.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

using TensorSet = std::unordered_set<const Tensor*>;

/// Finds the float tensors that depend on a variable, and that the loss depends on.
TensorSet findActive(const Graph& graph, const Strings& variables, const std::string& loss) {
  TensorSet varying;
  for (const std::string& name : variables) varying.insert(graph.findTensor(name));
  const auto anyIn = [](const Tensors& tensors, const TensorSet& set) {
    return std::ranges::any_of(tensors, [&](const Tensor* tensor) { return set.contains(tensor); });
  };
  const std::vector<Op*> ops = graph.ops();
  for (const Op* op : ops) {
    for (const Tensor* output : op->outputs()) {
      if (isReal(output->type()) && anyIn(op->inputs(), varying)) varying.insert(output);
    }
  }
  TensorSet active{graph.findTensor(loss)};
  for (const Op* op : ops | std::views::reverse) {
    for (const Tensor* input : op->inputs()) {
      if (varying.contains(input) && anyIn(op->outputs(), active)) active.insert(input);
    }
  }
  return active;
}

bool isOnPath(const Op& op, const TensorSet& active) {
  const auto isActive = [&](const Tensor* tensor) { return active.contains(tensor); };
  return std::ranges::any_of(op.outputs(), isActive) && std::ranges::any_of(op.inputs(), isActive);
}

Tensor* filledLike(Graph& graph, Tensor* tensor, double value) {
  GraphBuilder builder(graph, "");
  return builder.add("Expand", {builder.scalar(tensor, value), builder.add("Shape", {tensor})});
}

void propagate(const Op& op, const TensorSet& active, TensorMap& gradients) {
  Graph& graph = op.graph();
  const Gradient* rule = findGradient(op.type());
  if (!rule) throw InputError("it has no gradient; choose a --loss or --wrt whose path avoids it");
  Tensors incoming;
  for (const Tensor* output : op.outputs()) incoming.push_back(gradients[output]);
  if (!incoming[0]) incoming[0] = filledLike(graph, op.output(), 0);
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    if (!active.contains(op.input(i))) continue;
    Backward backward(op, i, incoming);
    Tensor* share = (*rule)(backward);
    Tensor*& total = gradients[op.input(i)];
    total = total ? backward.add("Add", {total, share}) : share;
  }
}

}  // namespace

Tensor* BackwardPass::find(const std::string& name, const char* flag) const {
  const Graph& graph = ir_.getMainGraph();
  Tensor* tensor = graph.findTensor(name);
  if (tensor && !isReal(tensor->type()))
    throw UsageError(flag, ": ", quote(name), " is ", tensor->type(), ", and only floats have gradients");
  if (tensor) return tensor;
  Strings names;
  for (const Op* op : graph.ops()) {
    for (const Tensor* input : op->inputs()) {
      if (input && !input->producer()) names.push_back(input->name());
    }
    for (const Tensor* output : op->outputs()) names.push_back(output->name());
  }
  throw UsageError(flag, ": the model has no tensor ", quote(name), ". ", suggestName(name, names));
}

void BackwardPass::shield(Tensor* tensor) {
  if (tensor->isOutput()) return;
  ir_.getMainGraph().addOutput(tensor);
  temporaryOutputs_.push_back(tensor->name());
}

BackwardPass::BackwardPass(Ir& ir, std::string loss, Strings variables)
    : ir_(ir),
      loss_(std::move(loss)),
      variables_(variables.empty() ? floatWeights(ir) : std::move(variables)) {
  Graph& graph = ir.getMainGraph();
  find(loss_, "--loss");
  if (variables_.empty())
    throw UsageError("--loss: the model has no float weights; name the variables with --wrt");
  const TensorSet settings = findSettings(graph);
  for (const std::string& name : variables_) {
    Tensor* variable = find(name, "--wrt");
    if (std::ranges::count(variables_, name) > 1) throw UsageError("--wrt names ", quote(name), " twice");
    if (settings.contains(variable))
      throw UsageError("--wrt: ", quote(name), " decides a shape, and has no gradient");
    if (variable->isWeight()) graph.makeInput(variable);
    if (variable->isInput()) continue;
    // Adding a zero that the patterns cannot see through stops them from bypassing an intermediate result.
    Tensor* zero = graph.addInput("", variable->type(), {});
    temporaryInputs_.push_back(zero->name());
    graph.replaceUses(variable, graph.add("Add", {variable, zero}));
    shield(graph.findTensor(name));
  }
  shield(graph.findTensor(loss_));
  ir.verify();
}

void BackwardPass::appendGradients() {
  Graph& graph = ir_.getMainGraph();
  for (const std::string& name : variables_) find(name, "--wrt");
  find(loss_, "--loss");

  TensorSet active;
  for (bool changed = true; changed;) {
    active = findActive(graph, variables_, loss_);
    std::unordered_set<int64_t> lacking;
    for (const Op* op : graph.ops()) {
      if (isOnPath(*op, active) && !findGradient(op->type())) lacking.insert(op->id());
    }
    changed = decompose(ir_, [&](const Op& op, const Decomposition&) { return lacking.contains(op.id()); });
  }

  const std::vector<Op*> forward = graph.ops();
  Tensor* loss = graph.findTensor(loss_);
  TensorMap gradients{{loss, filledLike(graph, loss, 1)}};
  for (const Op* op : forward | std::views::reverse) {
    try {
      if (isOnPath(*op, active)) propagate(*op, active, gradients);
    } catch (const InputError& error) {
      throw error.within("cannot differentiate the " + describe(*op));
    }
  }

  Tensors outputs = graph.outputs();
  std::erase_if(outputs, [&](const Tensor* output) {
    return std::ranges::count(temporaryOutputs_, output->name()) > 0;
  });
  for (const std::string& name : variables_) {
    Tensor* variable = graph.findTensor(name);
    Tensor* gradient = gradients[variable] ? gradients[variable] : filledLike(graph, variable, 0);
    outputs.push_back(graph.addOp({"Identity", {gradient}, {}, {"Gradient___" + name}})->output());
  }
  graph.setOutputs(outputs);
  for (const std::string& name : temporaryInputs_) {
    Tensor* zero = graph.findTensor(name);
    graph.makeWeight(zero, Array::ofReals(zero->type(), {}, {0}));
  }
  ir_.verify();
}

}  // namespace kiln
