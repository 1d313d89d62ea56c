#include "kiln/ir/graph.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/inference.h"

namespace kiln {
namespace {

Facts factsOf(const Array& data) { return {data.type(), toShape(data.shape()), data}; }

void copySymbolic(const Facts& from, Facts& to) {
  to.elements = from.elements;
  to.floatBits = from.floatBits;
}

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

std::vector<Graph*> Op::bodies() const {
  std::vector<Graph*> graphs;
  for (const auto& [name, value] : attributes_) {
    if (Graph* const* graph = std::get_if<Graph*>(&value)) graphs.push_back(*graph);
  }
  return graphs;
}

std::string describeNode(const std::string& type, const std::string& name, const std::string& firstOutput) {
  return concat(type, " node ", name.empty() ? "that makes " + quote(firstOutput) : quote(name));
}

std::string describe(const Op& op) { return describeNode(op.type(), op.name(), op.output()->name()); }

Tensors Graph::weights() const {
  Tensors weights;
  for (const Tensor& tensor : tensors_) {
    if (tensor.isWeight() && tensor.graph_) weights.push_back(const_cast<Tensor*>(&tensor));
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
  std::vector<Op*> roots;
  roots.reserve(ops_.size());
  Range ids{INT64_MAX, 0};
  for (const Op& op : ops_) {
    if (op.erased_) continue;
    roots.push_back(const_cast<Op*>(&op));
    ids = {std::min(ids.low, op.id_), std::max(ids.high, op.id_)};
  }
  if (roots.empty()) return {};

  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(ids.high - ids.low + 1, State::New);
  const auto stateOf = [&](const Op* op) -> State& { return states.at(op->id_ - ids.low); };
  std::vector<Op*> order;
  order.reserve(roots.size());
  std::vector<std::pair<Op*, size_t>> path;
  const auto open = [&](Op* op) {
    if (stateOf(op) != State::New) return;
    stateOf(op) = State::Open;
    path.emplace_back(op, 0);
  };
  for (Op* root : roots) {
    for (open(root); !path.empty();) {
      auto& [op, next] = path.back();
      if (next == op->inputs_.size()) {
        stateOf(op) = State::Done;
        order.push_back(op);
        path.pop_back();
      } else if (const Tensor* input = op->inputs_[next++]; input && input->producer_) {
        if (stateOf(input->producer_) == State::Open)
          throw InternalError("the graph has a cycle through ", describe(*op));
        open(input->producer_);
      }
    }
  }
  return order;
}

void expectRankWithinLimit(size_t rank) {
  if (rank > highestRank) throw InputError("a tensor has rank ", rank, "; the limit is ", highestRank);
}

Tensor* Graph::addTensor(const std::string& name, const std::string& hint, Tensor::Origin origin,
                         Facts facts) {
  if (byName_.contains(name)) throw InputError("there are two tensors named ", quote(name));
  expectRankWithinLimit(facts.shape.size());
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

Tensor* Graph::addParameter(const std::string& name, const Tensor& outer) {
  Tensor* tensor = addInput(name, outer.type(), outer.shape());
  copySymbolic(outer.facts_, tensor->facts_);
  return tensor;
}

bool Graph::isLocalSize(const Expr& extent) const {
  return extent.asAtom() && extent.asAtom()->name.starts_with(concat(lateMark, name_, '.'));
}

Tensor* Graph::addInputLike(const Tensor& input, const Graph& owner) {
  Tensor* copy = addInput(input.name(), input.type(), input.shape(), input.defaultValue());
  copySymbolic(input.facts_, copy->facts_);
  const auto adopt = [&](std::vector<Expr>& list) {
    for (Expr& size : list) {
      if (owner.isLocalSize(size)) size = localSize(size.asAtom()->name.substr(owner.name_.size() + 2));
    }
  };
  adopt(copy->facts_.shape);
  if (copy->facts_.elements) adopt(*copy->facts_.elements);
  return copy;
}

Tensor* Graph::addLoopCounter() {
  Tensor* counter = addInput("", ElementType::Int64, {});
  counter->facts_.elements = {{localSize("i")}};
  addInput("", ElementType::Bool, {});
  return counter;
}

// A body's inputs follow the operands, which a transform may have replaced. A loop's first two are its own.
void Graph::bindBodies(const Op& op) {
  for (Graph* body : op.bodies()) {
    const size_t count =
        body->inputs_.size() - (op.type_ == "Loop" ? std::min<size_t>(body->inputs_.size(), 2) : 0);
    bool changed = false;
    for (size_t back = 1; back <= std::min(count, op.inputs_.size()); ++back) {
      const Tensor* operand = op.inputs_[op.inputs_.size() - back];
      if (!operand) throw InputError("an input of its body is missing");
      Facts& facts = body->inputs_[body->inputs_.size() - back]->facts_;
      Facts fresh{operand->type(), operand->shape()};
      if (back <= op.captureCount()) copySymbolic(operand->facts_, fresh);
      for (size_t axis = 0; axis < std::min(facts.shape.size(), fresh.shape.size()); ++axis) {
        if (body->isLocalSize(facts.shape[axis])) fresh.shape[axis] = facts.shape[axis];
      }
      changed = changed || fresh.type != facts.type || fresh.shape != facts.shape ||
                fresh.symbolic() != facts.symbolic();
      facts = std::move(fresh);
    }
    if (changed) body->inferAgain();
  }
}

// Lists of sizes are taken apart first, so that only the elements which really come from data are read.
Tensor* Graph::withKnownElements(Tensor* tensor) {
  if (tensor->facts_.value || tensor->facts_.symbolic()) return tensor;
  const Op* producer = tensor->producer_;
  if (producer && std::ranges::count(Strings{"Concat", "Identity", "Reshape", "Squeeze", "Unsqueeze"},
                                     producer->type_) > 0) {
    Tensors inputs = producer->inputs_;
    for (Tensor*& input : inputs) input = input ? withKnownElements(input) : nullptr;
    return add(producer->type_, inputs, producer->attributes_);
  }
  const auto reader = std::ranges::find(tensor->consumers_, "ReadSizes", &Op::type_);
  return reader == tensor->consumers_.end() ? add("ReadSizes", {tensor}) : (*reader)->output();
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
  op.id_ = ir_.nextOpId();
  bindBodies(op);
  Inference inference;
  while (inference.outputs.empty()) {
    try {
      inference = infer(op, spec.outputNames.size());
    } catch (const UnknownElements& unknown) {
      Tensor* known = withKnownElements(op.inputs_[unknown.input]);
      if (!known->facts_.symbolic() && !known->facts_.value) throw;
      op.inputs_[unknown.input] = known;
    }
  }
  for (const Facts& facts : inference.outputs) expectRankWithinLimit(facts.shape.size());
  op.traits_ = std::move(inference.traits);
  Op* added = &ops_.emplace_back(std::move(op));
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

void Graph::setOutputs(const Tensors& tensors) {
  for (Tensor* output : std::exchange(outputs_, {})) --output->outputUses_;
  for (Tensor* tensor : tensors) addOutput(tensor);
}

void Graph::rename(Tensor* tensor, const std::string& name) {
  expectOwned(tensor);
  if (name == tensor->name_) return;
  if (!byName_.emplace(name, tensor).second) throw InputError("there are two tensors named ", quote(name));
  byName_.erase(std::exchange(tensor->name_, name));
  tensor->nameIsGenerated_ = false;
  ir_.reserveName(name);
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

void Graph::keepPrecision(Op* op) {
  expectOwned(op->output());
  op->keepsPrecision_ = true;
}

bool Graph::passingOnMarks(const std::function<bool()>& rewrite) {
  const size_t count = ops_.size();
  const int64_t marks = erasedMarks_;
  const bool result = rewrite();
  auto op = ops_.rbegin();
  for (size_t i = count; erasedMarks_ != marks && i < ops_.size(); ++i, ++op) op->keepsPrecision_ = true;
  return result;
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
  if (op->keepsPrecision_) ++erasedMarks_;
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

void Graph::makeInput(Tensor* weight) {
  weight->defaultValue_ = weight->data();
  weight->facts_.value.reset();
  weight->origin_ = Tensor::Origin::Input;
  inputs_.push_back(weight);
}

void Graph::eraseIfUnused(Op* op) {
  for (std::vector<Op*> pending{op}; !pending.empty();) {
    Op* next = pending.back();
    pending.pop_back();
    if (!next || next->erased_ || std::ranges::any_of(next->outputs_, &Tensor::isUsed)) continue;
    eraseOp(next);
    for (const Tensor* input : next->inputs_) pending.push_back(input ? input->producer_ : nullptr);
  }
}

void Graph::eraseWeight(Tensor* weight) {
  expectOwned(weight);
  if (!weight->isWeight()) throw InternalError(quote(weight->name_), " is not a weight");
  forget(weight);
}

void Graph::inferAgain() {
  for (const Tensor* output : outputs_) expectOwned(output);
  for (Op* op : ops()) {
    try {
      for (const Tensor* input : op->inputs_) {
        if (input) expectOwned(input);
      }
      bindBodies(*op);
      Inference inference = infer(*op, op->outputs_.size());
      op->traits_ = std::move(inference.traits);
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
}

void Graph::verify() {
  inferAgain();
  ops_.remove_if([](const Op& op) { return op.erased_; });
  tensors_.remove_if([](const Tensor& tensor) { return !tensor.graph_; });
}

}  // namespace kiln
