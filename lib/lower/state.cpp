// A state is stored with its growing axis outermost, so that appending to it moves nothing that is there.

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

}  // namespace

void checkStateNames(const Graph& graph, const std::vector<StatePair>& states) {
  for (const StatePair& pair : states) {
    portNamed(graph.inputs(), pair.input, "input");
    portNamed(graph.outputs(), pair.output, "output");
  }
}

const Stage& Lowering::inStorageOrder(const State& state, const Stage& stage) {
  program_.setLabel(stage.label);
  return program_.pin(
      program_.compute(state.stage->type, reordered(stage.shape, state.order), [&](const Indices& at) {
        Indices position(at.size());
        for (size_t i = 0; i < at.size(); ++i) position[state.order[i]] = at[i];
        return stage(position);
      }));
}

const Stage& Lowering::inTensorOrder(const State& state, const Stage& stored) {
  Shape shape(stored.rank());
  for (size_t i = 0; i < shape.size(); ++i) shape[state.order[i]] = stored.shape[i];
  return program_.compute(state.input->type(), shape,
                          [&](const Indices& at) { return stored(reordered(at, state.order)); });
}

void Lowering::addState(const Graph& graph, const StatePair& pair) {
  const Tensor* input = portNamed(graph.inputs(), pair.input, "input");
  const Tensor* output = portNamed(graph.outputs(), pair.output, "output");
  if (stages_.contains(input)) throw UsageError("--state names the input ", quote(pair.input), " twice");
  if (input->defaultValue())
    throw UsageError("--state: ", quote(pair.input), " has a default, but a state starts empty or as zeros");
  State state{input, output, nullptr, {}};
  bool fits = input->type() == output->type() && input->rank() == output->rank();
  bool grows = false;
  for (size_t axis = 0; fits && axis < input->rank(); ++axis) {
    const bool differs = input->shape()[axis] != output->shape()[axis];
    fits = !differs || (!grows && !input->shape()[axis].isConstant());
    grows = grows || differs;
    state.order.insert(differs ? state.order.begin() : state.order.end(), axis);
  }
  if (!fits) {
    throw UsageError("--state: ", quote(pair.output), " is ", output->type(), output->shape(), " and ",
                     quote(pair.input), " is ", input->type(), input->shape(),
                     ", but they may differ only in one dynamic dimension");
  }
  program_.setLabel(input->name());
  state.stage = &program_.input(storedType(*input, *output), reordered(input->shape(), state.order));
  stages_[input] = &inTensorOrder(state, *state.stage);
  model_.states.push_back({input->name(), state.stage, reordered(output->shape(), state.order)});
  states_.push_back(std::move(state));
}

bool Lowering::appendToState(const Op& op) {
  if (op.type() != "Concat" || op.inputs().size() != 2) return false;
  for (State& state : states_) {
    if (op.input(0) != state.input || op.output() != state.output ||
        state.input->shape() == state.output->shape())
      continue;
    if (op.input(1)->shape() !=
        replaced(state.input->shape(), state.order[0], op.input(1)->shape()[state.order[0]]))
      continue;
    program_.copy(inStorageOrder(state, stageOf(op.input(1))), *state.stage, product(state.stage->shape));
    program_.setLabel(state.output->name());
    Stage& grown = program_.input(state.stage->type, reordered(state.output->shape(), state.order));
    grown.storage = state.stage;
    stages_[state.output] = &inTensorOrder(state, grown);
    return state.isAppended = true;
  }
  return false;
}

void Lowering::finishStates() {
  Stages values;
  for (const State& state : states_)
    values.push_back(state.isAppended ? nullptr : &inStorageOrder(state, stageOf(state.output)));
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) program_.copy(*values[i], *states_[i].stage);
  }
}

}  // namespace kiln
