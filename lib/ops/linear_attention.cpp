// The two stateful operators of linear-attention and state-space models.
#include <algorithm>

#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum ElementType;

bool hasSwish(const Attributes& attributes) {
  return attributes.choice("activation", {"none", "silu", "swish"}) != "none";
}

void causalConvolution(OpBuilder& op) {
  const Stage& x = op.input(0, 3, 3);
  const Expr taps = op.input(1, 3, 3).shape[2];
  const Stage& weights = requireShape(op, 1, {x.shape[1], 1, taps});
  const int64_t dilation = op.attributes().integer("dilation", 1);
  if (dilation < 1) throw InputError("its dilation is ", dilation, ", but must be at least 1");
  op.require(taps - 1, "its kernel must not be empty");
  const Shape stateShape = replaced(x.shape, 2, (taps - 1) * dilation);
  const Stage& past = op.hasInput(3)
                          ? requireShape(op, 3, stateShape)
                          : op.compute(x.type, stateShape, [&](const Indices&) { return number(x.type, 0); });
  const Stages parts{&past, &x};
  const Stage& samples = concatenated(op, parts, 2);
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Expr tap = op.program().index(taps);
    Value sum = reduce(Opcode::Add, {tap},
                       samples(replaced(at, 2, at[2] + tap * dilation)) * weights({at[1], 0, tap}));
    if (op.hasInput(2)) sum = sum + requireShape(op, 2, {x.shape[1]})({at[1]});
    return hasSwish(op.attributes()) ? *activate("Swish", sum, {}) : sum;
  });
  op.setOutput(1, op.compute(x.type, stateShape, [&](const Indices& at) {
    return samples(replaced(at, 2, at[2] + x.shape[2]));
  }));
}

Tensors decomposeCausalConvolution(GraphBuilder& b, const Op& op) {
  const Shape& kernel = op.input(1)->shape();
  if (!isStatic(kernel)) return {};
  const int64_t dilation = op.attributes().integer("dilation", 1);
  const int64_t history = (kernel[2].constant() - 1) * dilation;
  Tensor* samples = op.input(3) ? b.add("Concat", {op.input(3), op.input(0)}, {{"axis", 2}})
                                : b.add("Pad", {op.input(0), Integers{0, 0, history, 0, 0, 0}});
  Tensor* y = op.input(0)->shape()[2] == 0
                  ? b.add("Identity", {op.input(0)})
                  : b.add("Conv", {samples, op.input(1), op.input(2)},
                          {{"group", kernel[0].constant()}, {"dilations", Integers{dilation}}});
  Tensors results{
      hasSwish(op.attributes()) ? b.add("Swish", {y}) : y,
      b.add("Slice", {samples, Integers{-history}, Integers{history > 0 ? INT64_MAX : 0}, Integers{2}})};
  results.resize(op.outputs().size());
  return results;
}

/// The state is a matrix of [key size, value size] for each value head. Each token decays it, adds an outer
/// product to it, and reads it with a query. All of that is in float32.
class LinearAttention {
 public:
  explicit LinearAttention(OpBuilder& op)
      : op_(op),
        batch_(op.input(Query, 3, 3).shape[0]),
        length_(op.input(Query).shape[1]),
        queryHeads_(op.attributes().get<int64_t>("q_num_heads")),
        keyHeads_(op.attributes().get<int64_t>("kv_num_heads")),
        stateHeads_(op.attributes().integer("v_num_heads", 0)) {
    if (queryHeads_ < 1 || keyHeads_ < 1 || stateHeads_ < 0 || queryHeads_ % keyHeads_ != 0 ||
        stateHeads_ % keyHeads_ != 0 || (stateHeads_ > 0 && queryHeads_ != keyHeads_)) {
      throw InputError("its ", queryHeads_, " query heads, ", keyHeads_, " key heads and v_num_heads of ",
                       stateHeads_, " do not fit together");
    }
    if (stateHeads_ == 0) stateHeads_ = keyHeads_;
    keyWidth_ = op.requireEqual(headWidth(Query, queryHeads_), headWidth(Key, keyHeads_),
                                "the head sizes of the queries and the keys");
    valueWidth_ = headWidth(Values, stateHeads_);
    checkGates();
  }

  void build() {
    Program& program = op_.program();
    const Shape shape = stateShape();
    const Stage& initial = op_.compute(Float32, shape, [&](const Indices& at) {
      return op_.hasInput(PastState) ? cast(requireShape(op_, PastState, shape)(at), Float32)
                                     : number(Float32, 0);
    });
    const Shape resultShape{batch_, std::max(queryHeads_, stateHeads_), valueWidth_};
    const Stage& results = program.input(Float32, joined({length_}, resultShape));
    const Stage* states = op_.outputCount() > 2 ? &program.input(Float32, joined({length_}, shape)) : nullptr;
    const Stages last =
        repeat(op_, {&initial}, length_, [&](const Stages& before, const Expr& time) -> Stages {
          const Stage& state = program.pin(updated(*before[0], time));
          program.copy(program.pin(read(state, resultShape, time)), results, time * product(resultShape));
          if (states) program.copy(state, *states, time * product(shape));
          return {&state};
        });

    const ElementType type = op_.input(Query).type;
    op_.output(type, {batch_, length_, resultShape[1] * valueWidth_}, [&](const Indices& at) {
      return cast(results({at[1], at[0], floorDiv(at[2], valueWidth_), mod(at[2], valueWidth_)}), type);
    });
    const ElementType stateType = op_.hasInput(PastState) ? op_.input(PastState).type : type;
    op_.setOutput(1, op_.compute(stateType, shape, std::cref(*last[0])));
    if (!states) return;
    op_.setOutput(
        2, op_.compute(stateType, joined({batch_, length_}, sublist(shape, 1)),
                       [&](const Indices& at) { return (*states)(joined({at[1], at[0]}, sublist(at, 2))); }));
  }

 private:
  enum Input : uint8_t { Query, Key, Values, PastState, Decay, Beta };

  Shape stateShape() const { return {batch_, stateHeads_, keyWidth_, valueWidth_}; }

  Expr headWidth(Input index, int64_t heads) {
    const Expr width = op_.input(index, 3, 3).shape[2];
    requireShape(op_, index, {batch_, length_, width});
    op_.require(min(width - 1, -mod(width, heads)),
                concat("the hidden size ", width, " must divide into ", heads, " heads"));
    return floorDiv(width, heads);
  }

  void checkGates() {
    const std::string rule =
        op_.attributes().choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    if (op_.hasInput(Decay) != rule.starts_with("gated") || op_.hasInput(Beta) != rule.ends_with("delta")) {
      throw InputError("its update_rule is ", quote(rule), ", so it must have ",
                       rule.starts_with("gated") ? "a" : "no", " decay and ",
                       rule.ends_with("delta") ? "a" : "no", " beta");
    }
    if (op_.hasInput(Decay)) requireBroadcastable(op_, {headWidth(Decay, stateHeads_)}, {keyWidth_});
    if (op_.hasInput(Beta)) requireBroadcastable(op_, {headWidth(Beta, 1)}, {stateHeads_});
  }

  /// A loop's counter is not known to be below the length, so it is clamped.
  Value token(Input index, const Expr& item, const Expr& time, const Expr& feature) const {
    return cast(op_.input(index)({item, min(time, length_ - 1), feature}), Float32);
  }

  const Stage& updated(const Stage& state, const Expr& time) {
    const StageBody key = [&](const Indices& at) {
      return token(Key, at[0], time, floorDiv(at[1], stateHeads_ / keyHeads_) * keyWidth_ + at[2]);
    };
    const StageBody decayed = [&](const Indices& at) {
      if (!op_.hasInput(Decay)) return state(at);
      const Expr width = floorDiv(op_.input(Decay).shape[2], stateHeads_);
      return state(at) * exp(token(Decay, at[0], time, at[1] * width + min(at[2], width - 1)));
    };
    const Stage& update = op_.compute(Float32, {batch_, stateHeads_, valueWidth_}, [&](const Indices& at) {
      Value value = token(Values, at[0], time, at[1] * valueWidth_ + at[2]);
      if (!op_.hasInput(Beta)) return value;
      const Indices entry{at[0], at[1], op_.program().index(keyWidth_), at[2]};
      return token(Beta, at[0], time, min(at[1], op_.input(Beta).shape[2] - 1)) *
             (value - reduce(Opcode::Add, {entry[2]}, decayed(entry) * key(entry)));
    });
    return op_.compute(Float32, stateShape(), [&](const Indices& at) {
      return decayed(at) + key(at) * update({at[0], at[1], at[3]});
    });
  }

  const Stage& read(const Stage& state, const Shape& shape, const Expr& time) {
    const int64_t heads = shape[1].constant();
    const double scale = op_.attributes().real("scale", 0);
    return op_.compute(Float32, shape, [&](const Indices& at) {
      const Expr inner = op_.program().index(keyWidth_);
      const Value query = token(Query, at[0], time, floorDiv(at[1], heads / queryHeads_) * keyWidth_ + inner);
      const Value sum = reduce(Opcode::Add, {inner},
                               query * state({at[0], floorDiv(at[1], heads / stateHeads_), inner, at[2]}));
      return scale != 0 ? sum * scale : sum / sqrt(countAs(Float32, keyWidth_));
    });
  }

  OpBuilder& op_;
  Expr batch_;
  Expr length_;
  int64_t queryHeads_;
  int64_t keyHeads_;
  int64_t stateHeads_;
  Expr keyWidth_;
  Expr valueWidth_;
};

}  // namespace

void registerLinearAttention() {
  registerOp("CausalConvWithState", causalConvolution);
  registerOp("LinearAttention", [](OpBuilder& op) { LinearAttention(op).build(); });
  registerDecomposition("CausalConvWithState", {decomposeCausalConvolution, 27});
}

}  // namespace kiln::ops
