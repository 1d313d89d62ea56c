#include "kiln/ir/graph.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/inference.h"
#include "kiln/ir/ir.h"

namespace kiln {
namespace {

Facts factsOf(const Array& data) { return {data.type(), toShape(data.shape()), data}; }

/// The operators that lead from `old` to `tensor`, and perhaps others. The search stops at operators older
/// than every consumer of `old`, which keeps it local.
std::unordered_set<const Op*> computationOf(const Tensor* tensor, const Tensor* old) {
  int64_t oldestConsumer = INT64_MAX;
  for (const Op* consumer : old->consumers()) oldestConsumer = std::min(oldestConsumer, consumer->id());
  std::unordered_set<const Op*> ops;
  std::vector<const Tensor*> pending{tensor};
  while (!pending.empty()) {
    const Tensor* next = pending.back();
    pending.pop_back();
    const Op* op = next && next != old ? next->producer() : nullptr;
    if (!op || op->id() < oldestConsumer || !ops.insert(op).second) continue;
    pending.insert(pending.end(), op->inputs().begin(), op->inputs().end());
  }
  return ops;
}

}  // namespace

const Array& Tensor::data() const {
  if (!isWeight() || !facts_.value) throw InternalError(quote(name_), " is not a weight, so it has no data");
  return *facts_.value;
}

std::string describeNode(const std::string& type, const std::string& name, const std::string& firstOutput) {
  return concat(type, " node ", name.empty() ? "that makes " + quote(firstOutput) : quote(name));
}

std::string describe(const Op& op) { return describeNode(op.type(), op.name(), op.output()->name()); }

Tensors Graph::weights() const {
  Tensors weights;
  for (const Tensor& tensor : tensors_) {
    if (tensor.isWeight() && tensor.graph_) weights.push_back(byName_.at(tensor.name_));
  }
  return weights;
}

Tensor* Graph::findTensor(const std::string& name) const {
  const auto found = byName_.find(name);
  return found == byName_.end() ? nullptr : found->second;
}

// Depth first from each operator in the order of creation, so an imported order is kept and an added operator
// lands just before its first consumer. Iterative, because graphs are deeper than the stack.
std::vector<Op*> Graph::ops() const {
  std::vector<Op*> order;
  std::unordered_map<const Op*, bool> finished;
  std::vector<std::pair<Op*, size_t>> path;
  for (const Op& root : ops_) {
    if (root.erased_ || !finished.emplace(&root, false).second) continue;
    path.emplace_back(const_cast<Op*>(&root), 0);
    while (!path.empty()) {
      auto& [op, next] = path.back();
      if (next == op->inputs_.size()) {
        finished[op] = true;
        order.push_back(op);
        path.pop_back();
      } else if (const Tensor* input = op->inputs_[next++]; input && input->producer_) {
        const auto [state, isNew] = finished.emplace(input->producer_, false);
        if (!isNew && !state->second) throw InternalError("the graph has a cycle through ", describe(*op));
        if (isNew) path.emplace_back(input->producer_, 0);
      }
    }
  }
  return order;
}

Tensor* Graph::addTensor(const std::string& name, const std::string& hint, Tensor::Origin origin,
                         Facts facts) {
  if (byName_.contains(name)) throw InputError("there are two tensors named ", quote(name));
  Tensor& tensor = tensors_.emplace_back();
  tensor.nameIsGenerated_ = name.empty();
  tensor.name_ = name.empty() ? ir_.uniqueName(hint) : name;
  ir_.reserveName(tensor.name_);
  tensor.origin_ = origin;
  tensor.facts_ = std::move(facts);
  tensor.graph_ = this;
  return byName_[tensor.name_] = &tensor;
}

void Graph::expectOwned(const Tensor* tensor) const {
  if (!tensor) throw InternalError("a tensor is null");
  if (tensor->graph_ != this) {
    throw InternalError("the tensor ", quote(tensor->name_),
                        " is dangling: it was erased, or is another graph's");
  }
}

void Graph::forget(Tensor* tensor) {
  byName_.erase(tensor->name_);
  tensor->graph_ = nullptr;
  tensor->producer_ = nullptr;
}

Tensor* Graph::addInput(const std::string& name, ElementType type, Shape shape,
                        std::optional<Array> defaultValue) {
  Tensor* tensor = addTensor(name, "input", Tensor::Origin::Input, {type, std::move(shape)});
  tensor->defaultValue_ = std::move(defaultValue);
  return inputs_.emplace_back(tensor);
}

Tensor* Graph::addWeight(const Array& data, const std::string& name) {
  return addTensor(name, "weight", Tensor::Origin::Weight, factsOf(data));
}

Op* Graph::addOp(OpSpec spec) {
  Op op;
  op.graph_ = this;
  op.type_ = std::move(spec.type);
  op.name_ = std::move(spec.name);
  op.attributes_ = std::move(spec.attributes);
  op.inputs_ = std::move(spec.inputs);
  while (!op.inputs_.empty() && !op.inputs_.back()) op.inputs_.pop_back();
  for (const Tensor* input : op.inputs_) {
    if (input) expectOwned(input);
  }
  if (spec.outputNames.empty()) throw InputError("it has no outputs");
  for (const std::string& name : spec.outputNames) {
    if (byName_.contains(name) || (!name.empty() && std::ranges::count(spec.outputNames, name) > 1)) {
      throw InputError("there are two tensors named ", quote(name));
    }
  }
  Inference inference = infer(op, spec.outputNames.size());

  Op* added = &ops_.emplace_back(std::move(op));
  added->id_ = ir_.nextOpId();
  added->requirements_ = std::move(inference.requirements);
  added->forwardsInput_ = inference.forwardsInput;
  for (Tensor* input : added->inputs_) {
    if (input) input->consumers_.push_back(added);
  }
  for (size_t i = 0; i < spec.outputNames.size(); ++i) {
    Tensor* output =
        addTensor(spec.outputNames[i], added->type_, Tensor::Origin::Result, inference.outputs[i]);
    output->producer_ = added;
    added->outputs_.push_back(output);
  }
  return added;
}

Tensor* Graph::add(std::string type, Tensors inputs, Attributes attributes) {
  return addOp({std::move(type), std::move(inputs), std::move(attributes)})->output();
}

void Graph::addOutput(Tensor* tensor) {
  expectOwned(tensor);
  outputs_.push_back(tensor);
  ++tensor->outputUses_;
}

void Graph::setInput(Op* op, size_t index, Tensor* tensor) {
  if (tensor) expectOwned(tensor);
  if (op->erased_) throw InternalError(describe(*op), " was erased, and cannot be changed");
  if (index >= op->inputs_.size()) op->inputs_.resize(index + 1);
  if (Tensor* old = op->inputs_[index]) old->consumers_.erase(std::ranges::find(old->consumers_, op));
  op->inputs_[index] = tensor;
  if (tensor) tensor->consumers_.push_back(op);
}

void Graph::setAttribute(Op* op, const std::string& name, Attribute value) {
  expectOwned(op->output());
  op->attributes_.insert_or_assign(name, std::move(value));
}

void Graph::swapNames(Tensor* first, Tensor* second) {
  std::swap(first->name_, second->name_);
  std::swap(first->nameIsGenerated_, second->nameIsGenerated_);
  byName_[first->name_] = first;
  byName_[second->name_] = second;
}

void Graph::rewire(Tensor* old, Tensor* replacement, const std::unordered_set<const Op*>& except) {
  for (Op* consumer : std::exchange(old->consumers_, {})) {
    Tensor* source = except.contains(consumer) ? old : replacement;
    *std::ranges::find(consumer->inputs_, old) = source;
    source->consumers_.push_back(consumer);
  }
}

void Graph::replaceUses(Tensor* old, Tensor* replacement) {
  expectOwned(old);
  expectOwned(replacement);
  if (old == replacement) return;
  rewire(old, replacement, computationOf(replacement, old));
  if (!old->isOutput()) {
    if (replacement->nameIsGenerated_ && !replacement->isOutput() && !old->isInput())
      swapNames(old, replacement);
    return;
  }
  if (old->isInput()) return;  // one name cannot be both an input and a different output
  // The names of inputs and outputs are the model's interface, so neither can take another.
  Tensor* output =
      replacement->isInput() || replacement->isOutput() ? add("Identity", {replacement}) : replacement;
  swapNames(old, output);
  std::ranges::replace(outputs_, old, output);
  output->outputUses_ = std::exchange(old->outputUses_, 0);
}

void Graph::replaceOp(Op* op, const Tensors& replacements) {
  if (replacements.size() != op->outputs_.size()) {
    throw InternalError(describe(*op), " has ", op->outputs_.size(), " outputs, not ", replacements.size());
  }
  for (size_t i = 0; i < replacements.size(); ++i) replaceUses(op->outputs_[i], replacements[i]);
  eraseOp(op);
}

void Graph::eraseOp(Op* op) {
  if (op->erased_) return;
  op->erased_ = true;
  for (Tensor* input : op->inputs_) {
    if (input) input->consumers_.erase(std::ranges::find(input->consumers_, op));
  }
  for (Tensor* output : op->outputs_) {
    if (output->producer_ == op) forget(output);
  }
}

void Graph::makeWeight(Tensor* tensor, const Array& data) {
  expectOwned(tensor);
  if (tensor->isInput()) std::erase(inputs_, tensor);
  tensor->origin_ = Tensor::Origin::Weight;
  tensor->producer_ = nullptr;
  tensor->defaultValue_.reset();
  tensor->facts_ = factsOf(data);
}

void Graph::eraseWeight(Tensor* weight) {
  expectOwned(weight);
  if (!weight->isWeight()) throw InternalError(quote(weight->name_), " is not a weight");
  forget(weight);
}

void Graph::verify() {
  for (const Tensor* output : outputs_) expectOwned(output);
  for (Op* op : ops()) {
    try {
      for (const Tensor* input : op->inputs_) {
        if (input) expectOwned(input);
      }
      Inference inference = infer(*op, op->outputs_.size());
      op->requirements_ = std::move(inference.requirements);
      op->forwardsInput_ = inference.forwardsInput;
      for (size_t i = 0; i < op->outputs_.size(); ++i) {
        Tensor* output = op->outputs_[i];
        if (output->producer_ != op)
          throw InternalError(quote(output->name_), " was made a weight, yet it is computed");
        output->facts_ = std::move(inference.outputs[i]);
      }
    } catch (const Error& error) {
      throw error.within(describe(*op));
    }
  }
  ops_.remove_if([](const Op& op) { return op.erased_; });
  tensors_.remove_if([](const Tensor& tensor) { return !tensor.graph_; });
}

}  // namespace kiln
