// Softmax and the norms. Statistics are kept in full precision, even for low-precision data.
#include "lib/ops/common.h"
#include "lib/ops/graph_helpers.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;

void softmax(OpBuilder& op, bool logarithmic) {
  const Stage& x = op.input(0);
  op.setOutput(0, softmaxAlong(op, x, toAxis(op.attributes().integer("axis", -1), x.rank()), logarithmic));
}

double epsilonOf(const OpBuilder& op) { return op.attributes().real("epsilon", 1e-5F); }

/// 1 / sqrt(mean(term^2) + epsilon)
const Stage& inverseRootMeanSquare(OpBuilder& op, const Stage& x, const Axes& axes, const StageBody& term) {
  return reduceAxes(
      op, arithmeticType(x.type), x.shape, axes, Add,
      [&](const Indices& at) { return apply(Pow, term(at), number(x.type, 2)); },
      [&](const Value& sum) {
        return 1 / sqrt(sum / countAs(x.type, product(pick(x.shape, axes))) + epsilonOf(op));
      });
}

struct Standardised {
  const Stage& mean;
  const Stage& inverseDeviation;
  const Stage& values;
};

/// Two passes, because E[x^2] - E[x]^2 cancels away when the mean is large.
Standardised standardise(OpBuilder& op, const Stage& x, const Axes& axes) {
  const ElementType wide = arithmeticType(x.type);
  const Stage& mean = meanOverAxes(op, wide, x.shape, axes, std::cref(x));
  const StageBody centred = [&](const Indices& at) { return x(at) - loadReduced(mean, at); };
  const Stage& inverse = inverseRootMeanSquare(op, x, axes, centred);
  return {mean, inverse, op.compute(wide, x.shape, [&](const Indices& at) {
            return centred(at) * loadReduced(inverse, at);
          })};
}

Axes trailingAxes(const OpBuilder& op, const Stage& x) {
  return axisRange(toAxis(op.attributes().integer("axis", -1), x.rank()), x.rank());
}

Value broadcastParameter(OpBuilder& op, size_t index, const Indices& at) {
  const Stage& x = op.input(0);
  requireBroadcastable(op, op.input(index).shape, x.shape);
  return cast(loadBroadcast(op.input(index), at, x.shape), arithmeticType(x.type));
}

Value channelParameter(OpBuilder& op, size_t index, const Indices& at) {
  const Stage& x = op.input(0);
  const Stage& parameter = op.input(index, 1, 1);
  const Expr channel = x.rank() > 1 ? at[1] : 0;
  op.requireEqual(parameter.shape[0], x.rank() > 1 ? x.shape[1] : 1,
                  concat("the length of input ", index, " and the channels"));
  return cast(parameter({channel}), arithmeticType(x.type));
}

void outputScaledByChannel(OpBuilder& op, const Stage& values) {
  op.output(op.input(0).type, values.shape, [&](const Indices& at) {
    return values(at) * channelParameter(op, 1, at) + channelParameter(op, 2, at);
  });
}

void layerNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Standardised standard = standardise(op, x, trailingAxes(op, x));
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Value scaled = standard.values(at) * broadcastParameter(op, 1, at);
    return op.hasInput(2) ? scaled + broadcastParameter(op, 2, at) : scaled;
  });
  const ElementType stash = elementTypeOfCode(op.attributes().integer("stash_type", 1));
  op.setOutput(1, castStage(op, standard.mean, stash));
  op.setOutput(2, castStage(op, standard.inverseDeviation, stash));
}

void rootMeanSquareNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& inverse = inverseRootMeanSquare(op, x, trailingAxes(op, x), std::cref(x));
  op.output(op.input(1).type, x.shape, [&](const Indices& at) {
    return cast(x(at) * loadReduced(inverse, at) * broadcastParameter(op, 1, at),
                arithmeticType(op.input(1).type));
  });
}

void normaliseByBatch(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  Axes axes = axisRange(0, x.rank());
  std::erase(axes, 1);
  const Standardised standard = standardise(op, x, axes);
  outputScaledByChannel(op, standard.values);
  const Stage& variance = meanOverAxes(op, arithmeticType(x.type), x.shape, axes, [&](const Indices& at) {
    return apply(Pow, x(at) - loadReduced(standard.mean, at), number(x.type, 2));
  });
  const double momentum = op.attributes().real("momentum", 0.9F);
  for (const size_t index : {3, 4}) {
    const ElementType type = op.input(index).type;
    op.setOutput(index - 2, op.compute(type, {x.shape[1]}, [&](const Indices& channel) {
      const Indices at = replaced(Indices(x.rank()), 1, channel[0]);
      return cast(channelParameter(op, index, at) * momentum +
                      (index == 3 ? standard.mean : variance)(at) * (1 - momentum),
                  type);
    }));
  }
}

void batchNormalisation(OpBuilder& op) {
  if (op.attributes().flag("training_mode")) {
    normaliseByBatch(op);
    return;
  }
  const Stage& x = op.input(0, 1);
  outputScaledByChannel(op, op.compute(arithmeticType(x.type), x.shape, [&](const Indices& at) {
    return (x(at) - channelParameter(op, 3, at)) / sqrt(channelParameter(op, 4, at) + epsilonOf(op));
  }));
}

void instanceNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  outputScaledByChannel(op, standardise(op, x, axisRange(2, x.rank())).values);
}

void groupNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  const int64_t groups = op.attributes().get<int64_t>("num_groups");
  const std::string message = concat("its ", x.shape[1], " channels must divide into ", groups, " groups");
  op.require(groups - Expr(1), message);
  op.require(-mod(x.shape[1], groups), message);
  const Stage& grouped =
      reshaped(op, x, joined({x.shape[0], groups, floorDiv(x.shape[1], groups)}, sublist(x.shape, 2)));
  outputScaledByChannel(op,
                        reshaped(op, standardise(op, grouped, axisRange(2, grouped.rank())).values, x.shape));
}

void lpNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0);
  const int64_t order = op.attributes().integer("p", 2);
  if (order != 1 && order != 2) throw InputError("p is ", order, ", but must be 1 or 2");
  const Stage& norm = reduceAxes(
      op, arithmeticType(x.type), x.shape, {toAxis(op.attributes().integer("axis", -1), x.rank())}, Add,
      [&](const Indices& at) { return order == 1 ? abs(x(at)) : x(at) * x(at); },
      [&](const Value& sum) { return order == 1 ? sum : sqrt(sum); });
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Value length = loadReduced(norm, at);
    return where(equal(length, 0), 0, x(at) / length);
  });
}

void localResponseNormalisation(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  const Attributes& attributes = op.attributes();
  const int64_t size = attributes.get<int64_t>("size");
  op.require(size - Expr(1), "its size must be positive");
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Expr tap = op.program().index(size);
    const Indices source = replaced(at, 1, at[1] + tap - (size - 1) / 2);
    const Value near = guard(inside(source, x.shape), x(source), number(x.type, 0));
    const Value energy =
        reduce(Add, {tap}, near * near) * (attributes.real("alpha", 1e-4F) / static_cast<double>(size));
    return x(at) /
           apply(Pow, energy + attributes.real("bias", 1), number(x.type, attributes.real("beta", 0.75)));
  });
}

Integers normalisedAxes(const Op& op) {
  return axesFrom(op.attributes().integer("axis", -1), op.input(0)->rank());
}

/// Casts an input to full precision. In float16, a square overflows from 256 on and an epsilon vanishes.
Tensor* inFullPrecision(GraphBuilder& b, const Op& op, size_t index) {
  return castTo(b, op.input(index), arithmeticType(op.input(0)->type()));
}

Tensor* dividedByRootMeanSquare(GraphBuilder& b, const Op& op, Tensor* x, const Integers& axes) {
  const double epsilon = op.attributes().real("epsilon", 1e-5F);
  return b.add(
      "Div",
      {x, b.add("Sqrt", {b.add("Add", {b.add("ReduceMean", {b.add("Mul", {x, x}), axes}), epsilon})})});
}

Tensor* standardised(GraphBuilder& b, const Op& op, const Integers& axes) {
  Tensor* x = inFullPrecision(b, op, 0);
  return dividedByRootMeanSquare(b, op, b.add("Sub", {x, b.add("ReduceMean", {x, axes})}), axes);
}

Tensor* alongChannels(GraphBuilder& b, const Op& op, size_t index) {
  Integers shape(std::max<size_t>(op.input(0)->rank(), 2) - 1, 1);
  shape[0] = -1;
  return b.add("Reshape", {inFullPrecision(b, op, index), shape});
}

Tensors scaledByChannel(GraphBuilder& b, const Op& op, Tensor* values) {
  Tensor* scaled = b.add("Mul", {values, alongChannels(b, op, 1)});
  return {castTo(b, b.add("Add", {scaled, alongChannels(b, op, 2)}), op.output()->type())};
}

Tensor* scaledUnlessByOnes(GraphBuilder& b, Tensor* values, Tensor* scale) {
  values = castTo(b, values, scale->type());
  return isFilledWith(scale, 1) ? values : b.add("Mul", {values, scale});
}

Tensors decomposeLayerNorm(GraphBuilder& b, const Op& op) {
  if (op.outputs().size() > 1) return {};
  // onnxruntime takes the variance as E[x^2] - E[x]^2, which cancels away where the mean is large. What the
  // model spelled out must not lose its accuracy there, so its data is centred first.
  if (Attributes attributes = op.attributes();
      attributes.erase(raisedMark) > 0 && op.graph().getIr().exportOpset() >= 17) {
    Tensor* mean = b.add("ReduceMean", {op.input(0), normalisedAxes(op)});
    return {b.add(op.type(), {b.add("Sub", {op.input(0), mean}), op.input(1), op.input(2)}, attributes)};
  }
  Tensor* scaled = scaledUnlessByOnes(b, standardised(b, op, normalisedAxes(op)), op.input(1));
  return {op.input(2) ? b.add("Add", {scaled, op.input(2)}) : scaled};
}

Tensors decomposeRootMeanSquareNorm(GraphBuilder& b, const Op& op) {
  const Integers axes = normalisedAxes(op);
  return {
      scaledUnlessByOnes(b, dividedByRootMeanSquare(b, op, inFullPrecision(b, op, 0), axes), op.input(1))};
}

Tensors decomposeBatchNorm(GraphBuilder& b, const Op& op) {
  if (op.attributes().flag("training_mode")) return {};
  const double epsilon = op.attributes().real("epsilon", 1e-5F);
  Tensor* deviation = b.add("Sqrt", {b.add("Add", {alongChannels(b, op, 4), epsilon})});
  return scaledByChannel(
      b, op, b.add("Div", {b.add("Sub", {inFullPrecision(b, op, 0), alongChannels(b, op, 3)}), deviation}));
}

Tensors decomposeInstanceNorm(GraphBuilder& b, const Op& op) {
  return scaledByChannel(b, op, standardised(b, op, axesFrom(2, op.input(0)->rank())));
}

Tensor* sumAlongAxis(Backward& b, Tensor* values) {
  return b.add("ReduceSum", {values, Integers{b.op.attributes().integer("axis", -1)}});
}

}  // namespace

const Stage& softmaxAlong(OpBuilder& op, const Stage& x, size_t axis, bool logarithmic) {
  const ElementType wide = arithmeticType(x.type);
  const Axes axes{axis};
  const Stage& most = reduceAxes(op, wide, x.shape, axes, Max, std::cref(x));
  const StageBody shifted = [&](const Indices& at) { return x(at) - loadReduced(most, at); };
  if (logarithmic) {
    // The terms that are exactly 1 are summed separately, so that the small terms are not rounded away.
    const StageBody isMost = [&](const Indices& at) { return equal(shifted(at), 0); };
    const Stage& ties =
        reduceAxes(op, wide, x.shape, axes, Add, [&](const Indices& at) { return cast(isMost(at), wide); });
    const Stage& rest = reduceAxes(op, wide, x.shape, axes, Add,
                                   [&](const Indices& at) { return where(isMost(at), 0, exp(shifted(at))); });
    const Stage& total = op.compute(
        wide, rest.shape, [&](const Indices& at) { return apply(Log1p, rest(at) + (ties(at) - 1)); });
    return op.compute(x.type, x.shape,
                      [&](const Indices& at) { return shifted(at) - loadReduced(total, at); });
  }
  const Stage& scale = reduceAxes(
      op, wide, x.shape, axes, Add, [&](const Indices& at) { return exp(shifted(at)); },
      [&](const Value& sum) { return 1 / sum; });
  return op.compute(x.type, x.shape,
                    [&](const Indices& at) { return exp(shifted(at)) * loadReduced(scale, at); });
}

void registerNormalisations() {
  registerOp("BatchNormalization", batchNormalisation);
  registerOp("GroupNormalization", groupNormalisation);
  registerOp("InstanceNormalization", instanceNormalisation);
  registerOp("LayerNormalization", layerNormalisation);
  registerOp("LogSoftmax", [](OpBuilder& op) { softmax(op, true); });
  registerOp("LpNormalization", lpNormalisation);
  registerOp("LRN", localResponseNormalisation);
  registerOp("RMSNormalization", rootMeanSquareNormalisation);
  registerOp("Softmax", [](OpBuilder& op) { softmax(op, false); });

  registerProperties({"BatchNormalization", "GroupNormalization", "InstanceNormalization",
                      "LayerNormalization", "LpNormalization", "LRN", "RMSNormalization", "Softmax"},
                     {Normalises});
  registerDecomposition("BatchNormalization", {decomposeBatchNorm});
  registerDecomposition("InstanceNormalization", {decomposeInstanceNorm});
  registerDecomposition("LayerNormalization", {decomposeLayerNorm, 17});
  registerDecomposition("RMSNormalization", {decomposeRootMeanSquareNorm, 23});
  registerGradient("LogSoftmax", [](Backward& b) {
    return b.add("Sub", {b.dy, b.add("Mul", {b.add("Exp", {b.y}), sumAlongAxis(b, b.dy)})});
  });
  registerGradient("Softmax", [](Backward& b) {
    return b.add("Mul", {b.y, b.add("Sub", {b.dy, sumAlongAxis(b, b.add("Mul", {b.dy, b.y}))})});
  });
}

}  // namespace kiln::ops
