// RNN, GRU and LSTM. One matmul projects the inputs of all steps, and both directions step together. States
// are [direction, batch, unit], and gates [direction, batch, gate * units + unit].
#include <algorithm>

#include "lib/ops/passes.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

class Recurrence {
 public:
  /// Computes the next states from the current ones and the projected inputs. The first state is the output.
  using Cell = std::function<Stages(const Stages& states, const StageBody& fromInput)>;

  Recurrence(OpBuilder& op, int64_t gates, const Strings& defaultActivations)
      : op_(op),
        type_(arithmeticType(op.input(0, 3, 3).type)),
        batchFirst_(op.attributes().flag("layout")),
        direction_(op.attributes().choice("direction", {"forward", "reverse", "bidirectional"})),
        steps_(op.input(0).shape[batchFirst_ ? 1 : 0]),
        units_(op.input(2, 3, 3).shape[2]),
        width_(units_ * gates),
        shape_{direction_ == "bidirectional" ? 2 : 1, op.input(0).shape[batchFirst_ ? 0 : 1], units_} {
    requireShape(op, 1, {shape_[0], width_, op.input(0).shape[2]});
    requireShape(op, 2, {shape_[0], width_, units_});
    if (op.hasInput(3)) requireShape(op, 3, {shape_[0], 2 * width_});
    if (op.hasInput(4)) requireShape(op, 4, {shape_[1]});
    if (op.attributes().contains("hidden_size"))
      op.requireEqual(op.attributes().integer("hidden_size", 0), units_,
                      "its hidden_size and that of its weights");
    readActivations(defaultActivations);
  }

  const Expr& units() const { return units_; }
  Indices gate(const Indices& at, int64_t index) const { return replaced(at, 2, at[2] + units_ * index); }
  const Stage& state(const StageBody& body) { return op_.compute(type_, shape_, body); }

  /// Projects `hidden` onto `count` gates from `first` on, and adds their bias.
  const Stage& fromHidden(const Stage& hidden, int64_t first, int64_t count) {
    return op_.compute(type_, replaced(shape_, 2, units_ * count), [&](const Indices& at) {
      const Expr row = at[2] + units_ * first;
      const Expr unit = op_.program().index(units_);
      return withBias(contract({unit}, hidden({at[0], at[1], unit}), op_.input(2)({at[0], row, unit})), at[0],
                      width_ + row);
    });
  }

  Value activated(size_t index, const Indices& at, Value x, bool clips = true) const {
    if (clips && op_.attributes().contains("clip"))
      x = clip(x, -op_.attributes().real("clip", 0), op_.attributes().real("clip", 0));
    const auto& forward = activations_[index];
    const auto& backward = activations_[index + (shape_[0] == 2 ? activations_.size() / 2 : 0)];
    const Value first = forward.apply(x);
    return forward.description() == backward.description()
               ? first
               : select(equal(asInt32(at[0]), 0), first, backward.apply(x));
  }

  void run(size_t stateCount, const Cell& cell) {
    Program& program = op_.program();
    const Stage& inputs = projectInputs();
    const Stage& history = program.input(type_, joined({steps_}, shape_));
    Stages states;
    for (size_t i = 0; i < stateCount; ++i) {
      states.push_back(&state([&](const Indices& at) {
        return op_.hasInput(5 + i) ? requireShape(op_, 5 + i, arranged(shape_))(arranged(at))
                                   : number(type_, 0);
      }));
    }
    states = repeat(op_, states, steps_, [&](const Stages& present, const Expr& step) {
      Stages next = cell(present, [&](const Indices& at) {
        return loadAlong(op_, inputs, joined({0}, at), 0, timeOf(at, step));
      });
      for (size_t i = 0; op_.hasInput(4) && i < next.size(); ++i) {
        next[i] = &state([&](const Indices& at) {
          return select(less(asInt32(step), lengthOf(at)), (*next[i])(at), (*present[i])(at));
        });
      }
      for (const Stage*& state : next) state = &program.pin(*state);
      program.copy(*next[0], history, step * product(shape_));
      return next;
    });
    setOutputs(history, states);
  }

 private:
  struct Activation {
    std::string name;
    Attributes parameters;

    std::string description() const {
      return concat(name, parameters.real("alpha", 0), ' ', parameters.real("beta", 0));
    }

    Value apply(const Value& x) const {
      if (name == "Tanh") return kiln::apply(Opcode::Tanh, x);
      if (name == "Affine") return x * parameters.real("alpha", 1) + parameters.real("beta", 0);
      if (name == "ScaledTanh")
        return kiln::apply(Opcode::Tanh, x * parameters.real("beta", 1)) * parameters.real("alpha", 1);
      if (const auto value = activate(name, x, parameters)) return *value;
      throw InputError("it has the unknown activation ", quote(name));
    }
  };

  /// Each activation that has a parameter takes the next value of its list.
  void readActivations(const Strings& defaults) {
    const Attributes& attributes = op_.attributes();
    Strings names;
    for (int64_t i = 0; i < shape_[0].constant(); ++i)
      names.insert(names.end(), defaults.begin(), defaults.end());
    const size_t count = names.size();
    if (attributes.contains("activations")) names = attributes.get<Strings>("activations");
    expectCount(std::min(names.size(), count), count, "activations");
    for (size_t i = 0; i < count; ++i) activations_.push_back({names[i], {}});
    const auto share = [&](const std::string& key, const Strings& takers) {
      if (!attributes.contains("activation_" + key)) return;
      const Reals& values = attributes.get<Reals>("activation_" + key);
      auto next = values.begin();
      for (Activation& activation : activations_) {
        if (next != values.end() && std::ranges::count(takers, activation.name) > 0)
          activation.parameters[key] = *next++;
      }
    };
    share("alpha", {"Affine", "Elu", "HardSigmoid", "LeakyRelu", "ScaledTanh", "ThresholdedRelu"});
    share("beta", {"Affine", "HardSigmoid", "ScaledTanh"});
  }

  Indices arranged(const Indices& list) const { return batchFirst_ ? pick(list, {1, 0, 2}) : list; }
  Value withBias(const Value& sum, const Expr& direction, const Expr& row) const {
    return op_.hasInput(3) ? sum + op_.input(3)({direction, row}) : sum;
  }
  Value lengthOf(const Indices& at) const {
    return op_.hasInput(4) ? cast(op_.input(4)({at[1]}), ElementType::Int32) : asInt32(steps_);
  }

  /// Maps a step to the time that it reads. The mapping is its own inverse.
  Value timeOf(const Indices& at, const Expr& step) const {
    const Value isForward = less(asInt32(at[0]), direction_ == "reverse" ? 0 : 1);
    return direction_ == "forward" ? asInt32(step)
                                   : select(isForward, asInt32(step), lengthOf(at) - 1 - asInt32(step));
  }

  const Stage& projectInputs() {
    return op_.compute(type_, {steps_, shape_[0], shape_[1], width_}, [&](const Indices& at) {
      const Expr feature = op_.program().index(op_.input(0).shape[2]);
      return withBias(contract({feature}, op_.input(0)(arranged({at[0], at[2], feature})),
                               op_.input(1)({at[1], at[3], feature})),
                      at[1], at[3]);
    });
  }

  void setOutputs(const Stage& history, const Stages& states) {
    const ElementType type = op_.input(0).type;
    op_.output(type, batchFirst_ ? pick(history.shape, {2, 0, 1, 3}) : history.shape,
               [&](const Indices& place) {
                 const Indices at = batchFirst_ ? pick(place, {2, 0, 3}) : sublist(place, 1);
                 const Expr& time = place[batchFirst_ ? 1 : 0];
                 const Value hidden = loadAlong(op_, history, joined({0}, at), 0, timeOf(at, time));
                 return where(less(asInt32(time), lengthOf(at)), hidden, 0);
               });
    for (size_t i = 0; i < states.size(); ++i) {
      op_.setOutput(1 + i, op_.compute(type, arranged(shape_), [&](const Indices& at) {
        return where(less(0, lengthOf(arranged(at))), (*states[i])(arranged(at)), 0);
      }));
    }
  }

  OpBuilder& op_;
  ElementType type_;
  bool batchFirst_;
  std::string direction_;
  Expr steps_;
  Expr units_;
  Expr width_;
  Shape shape_;
  std::vector<Activation> activations_;
};

void simpleRecurrence(OpBuilder& op) {
  Recurrence layer(op, 1, {"Tanh"});
  layer.run(1, [&](const Stages& states, const StageBody& fromInput) -> Stages {
    const Stage& fromHidden = layer.fromHidden(*states[0], 0, 1);
    return {&layer.state(
        [&](const Indices& at) { return layer.activated(0, at, fromInput(at) + fromHidden(at)); })};
  });
}

void gatedRecurrence(OpBuilder& op) {
  enum Gate : uint8_t { Update, Reset, Candidate };
  Recurrence layer(op, 3, {"Sigmoid", "Tanh"});
  const bool resetsLast = op.attributes().flag("linear_before_reset");
  layer.run(1, [&](const Stages& states, const StageBody& fromInput) -> Stages {
    const Stage& hidden = *states[0];
    const Stage& fromHidden = layer.fromHidden(hidden, 0, resetsLast ? 3 : 2);
    const auto gate = [&](const Indices& at, Gate index) {
      return layer.activated(0, at, fromInput(layer.gate(at, index)) + fromHidden(layer.gate(at, index)));
    };
    const Stage& recalled =
        resetsLast
            ? layer.state(
                  [&](const Indices& at) { return gate(at, Reset) * fromHidden(layer.gate(at, Candidate)); })
            : layer.fromHidden(layer.state([&](const Indices& at) { return gate(at, Reset) * hidden(at); }),
                               Candidate, 1);
    return {&layer.state([&](const Indices& at) {
      const Value kept = gate(at, Update);
      return (1 - kept) * layer.activated(1, at, fromInput(layer.gate(at, Candidate)) + recalled(at)) +
             kept * hidden(at);
    })};
  });
}

void longShortTermMemory(OpBuilder& op) {
  enum Gate : uint8_t { Input, Output, Forget, Candidate };
  Recurrence layer(op, 4, {"Sigmoid", "Tanh", "Tanh"});
  layer.run(2, [&](const Stages& states, const StageBody& fromInput) -> Stages {
    const Stage& fromHidden = layer.fromHidden(*states[0], 0, 4);
    const auto gate = [&](const Indices& at, Gate index, const Value& memory) {
      const Indices place = layer.gate(at, index);
      Value sum = fromInput(place) + fromHidden(place);
      if (op.hasInput(7) && index != Candidate)
        sum = sum + requireShape(op, 7, {states[0]->shape[0], 3 * layer.units()})({at[0], place[2]}) * memory;
      return layer.activated(index == Candidate ? 1 : 0, at, sum);
    };
    // The output computes the memory again, so that neither kernel waits for the other.
    const StageBody memoryAt = [&](const Indices& at) {
      const Value old = (*states[1])(at);
      const Value admitted = gate(at, Input, old);
      return (op.attributes().flag("input_forget") ? 1 - admitted : gate(at, Forget, old)) * old +
             admitted * gate(at, Candidate, old);
    };
    return {&layer.state([&](const Indices& at) {
              const Value memory = memoryAt(at);
              return gate(at, Output, memory) * layer.activated(2, at, memory, false);
            }),
            &layer.state(memoryAt)};
  });
}

}  // namespace

void registerRecurrent() {
  registerOp("GRU", gatedRecurrence);
  registerOp("LSTM", longShortTermMemory);
  registerOp("RNN", simpleRecurrence);
  registerWeights({"GRU", "LSTM", "RNN"}, [](const Op&) { return WeightUses{{1, 1, 2}, {2, 1, 2}}; });
}

}  // namespace kiln::ops
