// A state is stored with its growing axis outermost, so that appending to it moves nothing that is there.
#include <algorithm>
#include <utility>

#include "kiln/kernel/traversal.h"
#include "lib/lower/lowering.h"

namespace kiln {
namespace {

const Tensor* portNamed(const Tensors& ports, const std::string& name, const char* kind) {
  Strings names;
  for (const Tensor* port : ports) {
    if (port->name() == name) return port;
    names.push_back(port->name());
  }
  throw UsageError("--state: the model has no ", kind, ' ', quote(name), ". ", suggestName(name, names));
}

Shape reordered(const Shape& shape, const std::vector<size_t>& order) {
  Shape result;
  for (const size_t axis : order) result.push_back(shape[axis]);
  return result;
}

/// A state that starts empty holds only what is appended to it, so it loses nothing by having that type.
ElementType storedType(const Tensor& input, const Tensor& output) {
  const Op* concat = output.producer();
  if (!concat || concat->type() != "Concat" || concat->inputs().size() != 2 || concat->input(0) != &input ||
      input.shape() == output.shape() || input.type() != ElementType::Float32)
    return input.type();
  return isWidenedHalf(concat->input(1)) ? ElementType::Float16 : input.type();
}

/// The one operator that reads the tensor's elements, or null if there are others or it is an output.
const Op* onlyReader(const Tensor& tensor) {
  std::set<const Op*> readers;
  for (const Op* op : tensor.consumers()) {
    if (op->type() != "Shape" && op->type() != "Size") readers.insert(op);
  }
  return readers.size() == 1 && !tensor.isOutput() ? *readers.begin() : nullptr;
}

/// Whether each branch of an If can write the state itself, since nothing outside that If looks at it.
bool isSetByBranches(const Tensor& input, const Tensor& output) {
  const Op* op = output.producer();
  return op && op->type() == "If" && output.consumers().empty() &&
         (!input.isUsed() || onlyReader(input) == op);
}

/// What the branch gives for an output of its If.
const Tensor* outputOfBranch(const Graph& body, const Tensor& output) {
  const Tensors& outputs = output.producer()->outputs();
  return body.outputs()[std::ranges::find(outputs, &output) - outputs.begin()];
}

/// A merged decoder's branch gives an empty constant for a cross-attention cache that it leaves as it is.
bool keepsState(const Tensor& output) { return output.facts().value && output.facts().value->size() == 0; }

bool isKeptByBranch(const Tensor& input, const Tensor& output) {
  return isSetByBranches(input, output) &&
         std::ranges::any_of(output.producer()->bodies(),
                             [&](const Graph* body) { return keepsState(*outputOfBranch(*body, output)); });
}

bool isZero(const Value& value) {
  if (value->opcode == Opcode::Constant) return value->literal.integer() == 0;
  return value->stage && value->stage->data &&
         value->stage->data->bytes().view().find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

std::vector<Shape> nextShapesOf(const Tensor& input, const Tensor& output) {
  if (!isSetByBranches(input, output)) return {output.shape()};
  std::vector<Shape> shapes;
  for (const Graph* body : output.producer()->bodies()) {
    const Tensor& result = *outputOfBranch(*body, output);
    shapes.push_back(keepsState(result) ? input.shape() : result.shape());
  }
  return shapes;
}

void checkStateNames(const Graph& graph, const std::vector<StatePair>& states) {
  for (const StatePair& pair : states) {
    portNamed(graph.inputs(), pair.input, "input");
    portNamed(graph.outputs(), pair.output, "output");
  }
}

Stage& Lowering::inStorageOrder(const State& state, const Stage& stage) {
  program_.setLabel(stage.label);
  return program_.pin(
      program_.compute(state.stage->type, reordered(stage.shape, state.order), [&](const Indices& at) {
        Indices position(at.size());
        for (size_t i = 0; i < at.size(); ++i) position[state.order[i]] = at[i];
        return stage(position);
      }));
}

const Stage& Lowering::inTensorOrder(const State& state, const Stage& stored, ElementType type) {
  Shape shape(stored.rank());
  for (size_t i = 0; i < shape.size(); ++i) shape[state.order[i]] = stored.shape[i];
  return program_.compute(type, shape, [&](const Indices& at) { return stored(reordered(at, state.order)); });
}

void Lowering::addState(const Graph& graph, const StatePair& pair) {
  const Tensor* input = portNamed(graph.inputs(), pair.input, "input");
  const Tensor* output = portNamed(graph.outputs(), pair.output, "output");
  if (stages_.contains(input)) throw UsageError("--state names the input ", quote(pair.input), " twice");
  if (input->defaultValue())
    throw UsageError("--state: ", quote(pair.input), " has a default, but a state starts empty or as zeros");
  const std::vector<Shape> nextShapes = nextShapesOf(*input, *output);
  std::vector<size_t> order;
  bool fits = input->type() == output->type() && input->rank() == output->rank();
  bool grows = false;
  for (size_t axis = 0; fits && axis < input->rank(); ++axis) {
    const bool differs = std::ranges::any_of(
        nextShapes, [&](const Shape& next) { return next[axis] != input->shape()[axis]; });
    fits = !differs || (!grows && !input->shape()[axis].isConstant());
    grows = grows || differs;
    order.insert(differs ? order.begin() : order.end(), axis);
  }
  if (!fits) {
    throw UsageError("--state: ", quote(pair.output), " is ", output->type(), output->shape(), " and ",
                     quote(pair.input), " is ", input->type(), input->shape(),
                     ", but they may differ only in one dynamic dimension");
  }
  program_.setLabel(input->name());
  const Stage& stage = program_.input(storedType(*input, *output), reordered(input->shape(), order));
  stages_[input] = &inTensorOrder(states_.emplace_back(input, output, &stage, order), stage, input->type());
  model_.states.push_back({input->name(), &stage,
                           grows ? replaced(stage.shape, 0, output->shape()[order[0]]) : stage.shape,
                           order.empty() ? 0 : order[0], isKeptByBranch(*input, *output)});
}

// A stage that starts with the whole state is found by its value, so it does not matter which operator built
// it. The kernel that computes the rest writes it behind the state.
void Lowering::appendInPlace(State& state, const Tensor& tensor, Stage& longer) {
  const Stage& old = *stages_.at(state.input);
  const size_t axis = state.order[0];
  const Expr added = longer.shape[axis] - old.shape[axis];
  if (added == 0 || !provablyNonNegative(added) || replaced(longer.shape, axis, old.shape[axis]) != old.shape)
    return;
  const Indices at = program_.indices(old.shape);
  const Value head = bodyAt(longer, at);
  if (head->stage != &old || head->indices != at) return;

  const size_t firstOwn = program_.stages().size();
  const Stage& tail =
      program_.compute(longer.type, replaced(old.shape, axis, added), [&](const Indices& place) {
        return bodyAt(longer, replaced(place, axis, old.shape[axis] + place[axis]));
      });
  // The runtime keeps the memory behind a state zeroed, in whole words.
  const Expr rowBytes = product(sublist(state.stage->shape, 1)) * byteSize(state.stage->type);
  if (!isZero(tail.body) || state.isInBranch || mod(rowBytes, 4) != 0) {
    Stage& stored = inStorageOrder(state, tail);
    stored.storage = state.stage;
    stored.start = product(state.stage->shape);
    program_.copy(stored, *state.stage, stored.start);
    // The operator's later stages may read the longer state, so they must come after it is written.
    for (size_t i = longer.id; i < firstOwn; ++i) program_.stages()[i].segment = program_.segment();
  }
  Stage& grown = program_.input(state.stage->type, reordered(longer.shape, state.order));
  grown.storage = state.stage;
  longer.body = grown(reordered(longer.axes, state.order));
  state.current = &tensor;
  state.held = &grown;
}

void Lowering::scatterIntoState(State& state, const Op& op, const Stage& scattered) {
  Node node = *scattered.body.get();
  const Stage* base = node.operands[0]->stage;
  if (!base || base->body->stage != stages_.at(state.current) || state.stage->type != scattered.type ||
      onlyReader(*state.current) != &op || std::ranges::count(op.inputs(), state.current) != 1 ||
      (state.current != state.input && onlyReader(*state.input) != state.current->producer()))
    return;
  node.operands[0] = wholeStage(*state.held);
  if (!std::ranges::is_sorted(state.order)) {
    const Expr offset = program_.index(product(scattered.shape));
    const Expr stored =
        flatten(reordered(unflatten(offset, scattered.shape), state.order), state.held->shape);
    const Value& wanted = node.operands[1];
    node.operands[1] =
        where(less(wanted, 0), -1, lookup(wanted, offset, cast(indexValue(stored), ElementType::Int32)));
  }
  Stage& updated =
      program_.compute(scattered.type, state.held->shape, [&](const Indices&) { return Value(node); });
  updated.isPinned = true;
  updated.storage = state.stage;
  program_.copy(updated, *state.stage);
  stages_[state.output] = &inTensorOrder(state, updated, scattered.type);
  state.current = state.output;
}

void Lowering::updateStatesInPlace(const Op& op, size_t firstNew) {
  for (State& state : states_) {
    if (!state.input || state.order.empty() || std::ranges::count(op.inputs(), state.current) == 0) continue;
    for (const Tensor* tensor : op.outputs()) {
      const Op* reader = onlyReader(*tensor);
      const bool leadsToOutput = tensor == state.output || (reader && reader == state.output->producer());
      if (!leadsToOutput || tensor->facts().value || tensor->shape() != state.output->shape()) continue;
      Stage& stage = program_.stages()[stages_.at(tensor)->id];
      if (std::cmp_less(stage.id, firstNew) || !stage.body) continue;
      if (stage.body->opcode == Opcode::Scatter) {
        if (tensor == state.output) scatterIntoState(state, op, stage);
      } else if (state.current == state.input && stage.segment == program_.segment()) {
        appendInPlace(state, *tensor, stage);
      }
    }
  }
}

std::vector<Lowering::State> Lowering::statesOfBranch(const Op& op, const Graph& body) const {
  std::vector<State> inner;
  for (const State& state : states_) {
    if (state.output->producer() != &op || !isStateOfBranches(*state.output)) continue;
    const auto back = op.inputs().end() - std::ranges::find(op.inputs(), state.input);
    const Tensor* input =
        back > 0 && std::cmp_less_equal(back, op.captureCount()) ? body.inputs().end()[-back] : nullptr;
    const Tensor* output = outputOfBranch(body, *state.output);
    if (!keepsState(*output)) inner.push_back({input, output, state.stage, state.order, true});
  }
  return inner;
}

void Lowering::matchStateSize(const Tensor& output, const Graph& body, std::vector<Expr>& sizes,
                              std::vector<Expr>& values) const {
  const State& state = *std::ranges::find(states_, &output, &State::output);
  if (state.order.empty()) return;
  const size_t axis = state.order[0];
  const Tensor& result = *outputOfBranch(body, output);
  if (output.shape()[axis] == result.shape()[axis]) return;
  sizes.push_back(output.shape()[axis]);
  values.push_back(keepsState(result) ? state.stage->shape[0] : result.shape()[axis]);
}

bool Lowering::isStateOfBranches(const Tensor& output) const {
  const auto state = std::ranges::find(states_, &output, &State::output);
  return state != states_.end() && state->input && isSetByBranches(*state->input, output);
}

void Lowering::finishStates(const std::vector<State>& states) {
  Stages values;
  for (const State& state : states) {
    const bool isDone =
        state.current == state.output || (state.input && isSetByBranches(*state.input, *state.output));
    values.push_back(isDone ? nullptr : &inStorageOrder(state, stageOf(state.output)));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) program_.copy(*values[i], *states[i].stage);
  }
}

}  // namespace kiln
