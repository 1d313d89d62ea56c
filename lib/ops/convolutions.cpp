// Convolutions of any rank and grouping. Channels are the innermost reduction and the contiguous axis of the
// result, so that one convolution reads another's output in order.
#include "lib/ops/interpolation.h"
#include "lib/ops/properties.h"
#include "lib/ops/window.h"

namespace kiln::ops {
namespace {

int64_t groupCount(OpBuilder& op, const Stage& weights) {
  const int64_t groups = op.attributes().integer("group", 1);
  if (groups < 1) throw InputError("its group is ", groups, ", but must be at least 1");
  op.require(-mod(weights.shape[0], groups),
             concat("the weights ", weights.shape, " must divide into ", groups, " groups"));
  return groups;
}

Window windowOfWeights(OpBuilder& op, const Stage& weights) {
  const Shape kernel = sublist(weights.shape, 2);
  const Integers stated = op.attributes().integers("kernel_shape");
  if (!stated.empty() && isStatic(kernel) && toShape(stated) != kernel) {
    throw InputError("its kernel_shape is ", stated, ", but its weights have ", kernel);
  }
  return {op.attributes(), kernel};
}

const Stage* biasInput(const OpBuilder& op, size_t index) {
  return op.hasInput(index) ? &op.input(index, 1, 1) : nullptr;
}

Value addBias(OpBuilder& op, const Value& sum, const Stage* bias, const Expr& channel, const Expr& channels) {
  if (!bias) return sum;
  op.requireEqual(bias->shape[0], channels, "the length of the bias and the output channels");
  return sum + (*bias)({channel});
}

/// Reads the input under one kernel tap. `at` is an output position, but with an input channel.
using Sampler = std::function<Value(const Indices& at, const Indices& tap)>;

const Stage& sumOverTaps(OpBuilder& op, const Stage& x, const Stage& weights, const Stage* bias,
                         const Shape& places, const Sampler& sample) {
  const int64_t groups = groupCount(op, weights);
  const Expr& features = weights.shape[0];
  const Expr& depth = weights.shape[1];
  op.requireEqual(x.shape[1], depth * groups, "the channels of the input and of the weights");
  Stage& result = op.compute(x.type, joined({x.shape[0], features}, places), [&](const Indices& at) {
    const Indices tap = op.program().indices(sublist(weights.shape, 2));
    const Expr channel = op.program().index(depth);
    const Expr group = floorDiv(at[1], floorDiv(features, groups));
    const Value sum = contract(joined(tap, {channel}), sample(replaced(at, 1, group * depth + channel), tap),
                               weights(joined({at[1], channel}, tap)));
    return addBias(op, sum, bias, at[1], features);
  });
  result.minorAxis = 1;
  return result;
}

Value loadPadded(const Stage& x, const Expr& batch, const Expr& channel, const Indices& spatial) {
  return guard(inside(spatial, sublist(x.shape, 2)), x(joined({batch, channel}, spatial)), number(x.type, 0));
}

void deformableConvolution(OpBuilder& op) {
  const Stage& x = op.input(0, 3);
  const Stage& weights = op.input(1, x.rank(), x.rank());
  Window window = windowOfWeights(op, weights);
  const Shape places = window.slide(op, sublist(x.shape, 2));
  const int64_t groups = op.attributes().integer("offset_group", 1);
  if (groups < 1) throw InputError("its offset_group is ", groups, ", but must be at least 1");
  op.require(-mod(x.shape[1], groups), concat("its channels must divide into ", groups, " offset groups"));
  const Expr taps = product(window.kernel);
  const int64_t rank = std::ssize(places);
  requireShape(op, 2, joined({x.shape[0], taps * groups * rank}, places));
  if (op.hasInput(4)) requireShape(op, 4, joined({x.shape[0], taps * groups}, places));

  const Stage& samples = op.compute(
      arithmeticType(x.type), joined({x.shape[0], x.shape[1], taps}, places), [&](const Indices& at) {
        const Indices place = sublist(at, 3);
        const Indices regular = window.source(place, unflatten(at[2], window.kernel));
        const Expr entry = floorDiv(at[1], floorDiv(x.shape[1], groups)) * taps + at[2];
        std::vector<Taps> axes;
        for (int64_t axis = 0; axis < rank; ++axis) {
          axes.push_back(linearTaps(countAs(x.type, regular[axis]) +
                                    op.input(2)(joined({at[0], entry * rank + axis}, place))));
        }
        const Value value = interpolate(op, x, {at[0], at[1]}, axes);
        return op.hasInput(4) ? value * op.input(4)(joined({at[0], entry}, place)) : value;
      });
  op.setOutput(
      0, sumOverTaps(op, x, weights, biasInput(op, 3), places, [&](const Indices& at, const Indices& tap) {
        return samples(joined({at[0], at[1], flatten(tap, window.kernel)}, sublist(at, 2)));
      }));
}

void columnsToImage(OpBuilder& op) {
  const Stage& x = op.input(0, 3, 3);
  const Shape image = op.sizes(1);
  Window window(op.attributes(), toShape(op.constant(2).integers()));
  const Shape places = window.slide(op, image);
  const Expr taps = product(window.kernel);
  const Expr channels = floorDiv(x.shape[1], taps);
  requireShape(op, 0, {x.shape[0], channels * taps, product(places)});
  op.output(x.type, joined({x.shape[0], channels}, image), [&](const Indices& at) {
    const Indices tap = op.program().indices(window.kernel);
    Indices place;
    Indices isExact;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const Expr start = at[2 + axis] + window.padBefore[axis] - tap[axis] * window.dilations[axis];
      place.push_back(floorDiv(start, window.strides[axis]));
      isExact.push_back(-mod(start, window.strides[axis]));
    }
    const Value entry = x({at[0], at[1] * taps + flatten(tap, window.kernel), flatten(place, places)});
    return reduce(Opcode::Add, tap, guard(joined(inside(place, places), isExact), entry, number(x.type, 0)));
  });
}

/// Resolves the padding, which crops the full result, and returns the remaining dimensions.
Shape transposedDimensions(OpBuilder& op, Window& window, const Shape& input) {
  const Integers extra = op.attributes().integers("output_padding", Integers(window.rank()));
  expectCount(extra.size(), window.rank(), "output paddings");
  Shape stated = toShape(op.attributes().integers("output_shape"));
  if (stated.size() == window.rank() + 2) stated = sublist(stated, 2);
  if (!stated.empty()) expectCount(stated.size(), window.rank(), "output dimensions");
  Shape extents;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Expr full = (input[axis] - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    if (!stated.empty() || window.autoPad.starts_with("SAME")) {
      extents.push_back(stated.empty() ? min(input[axis] * window.strides[axis], full) : stated[axis]);
      window.splitPadding(axis, max(full - extents[axis], 0));
    } else {
      extents.push_back(full - window.padBefore[axis] - window.padAfter[axis]);
    }
  }
  return extents;
}

// Output position p, counted from before the padding, only meets the taps congruent to p modulo the stride.
// So each phase p % stride is an ordinary convolution with every stride-th tap, and no zero is multiplied.
void transposedConvolution(OpBuilder& op) {
  const Stage& x = op.input(0, 3);
  const Stage& weights = op.input(1, x.rank(), x.rank());
  const int64_t groups = groupCount(op, weights);
  op.requireEqual(x.shape[1], weights.shape[0], "the channels of the input and of the weights");
  const Expr depth = floorDiv(weights.shape[0], groups);
  const Expr features = weights.shape[1] * groups;
  Window window = windowOfWeights(op, weights);
  const Shape extents = transposedDimensions(op, window, sublist(x.shape, 2));
  const size_t rank = window.rank();

  Shape periods;
  Shape tapsPerPhase;
  for (size_t axis = 0; axis < rank; ++axis) {
    periods.push_back(ceilDiv(extents[axis] + window.padBefore[axis], window.strides[axis]));
    tapsPerPhase.push_back(ceilDiv(window.span(axis), window.strides[axis]));
  }
  const Shape phasedShape = joined(joined({x.shape[0], features}, periods), toShape(window.strides));
  Stage& phased = op.compute(arithmeticType(x.type), phasedShape, [&](const Indices& at) {
    const Indices step = op.program().indices(tapsPerPhase);
    const Expr local = op.program().index(depth);
    const Expr channel = floorDiv(at[1], weights.shape[1]) * depth + local;
    Indices source;
    Indices tap;
    Indices isTap;
    for (size_t axis = 0; axis < rank; ++axis) {
      const Expr offset = at[2 + rank + axis] + step[axis] * window.strides[axis];
      source.push_back(at[2 + axis] - step[axis]);
      tap.push_back(floorDiv(offset, window.dilations[axis]));
      isTap = joined(isTap, {window.span(axis) - 1 - offset, -mod(offset, window.dilations[axis])});
    }
    return contract(
        joined(step, {local}), loadPadded(x, at[0], channel, source),
        guard(isTap, weights(joined({channel, mod(at[1], weights.shape[1])}, tap)), number(x.type, 0)));
  });
  phased.minorAxis = 1;

  op.output(x.type, joined({x.shape[0], features}, extents), [&](const Indices& at) {
    Indices source = joined(at, Indices(rank));
    for (size_t axis = 0; axis < rank; ++axis) {
      source[2 + axis] = floorDiv(at[2 + axis] + window.padBefore[axis], window.strides[axis]);
      source[2 + rank + axis] = mod(at[2 + axis] + window.padBefore[axis], window.strides[axis]);
    }
    return addBias(op, phased(source), biasInput(op, 2), at[1], features);
  });
}

/// The weights' gradient is itself a convolution, of the input with the output's gradient, in which the batch
/// and the channels change places, and so do the strides and the dilations.
Tensor* convolutionGradient(Backward& b) {
  Tensor* x = b.op.input(0);
  Integers order = allAxes(x->rank());
  if (b.index == 2) {
    std::erase(order, 1);
    return b.add("ReduceSum", {b.dy, order}, {{"keepdims", 0}});
  }
  const Window window = forwardWindow(b, sublist(b.op.input(1)->shape(), 2));
  const int64_t groups = b.op.attributes().integer("group", 1);
  if (b.index == 0) return b.reshapedLike(spreadBack(b, window, b.dy, b.op.input(1), groups), x);

  std::swap(order[0], order[1]);
  const auto swapped = [&](Tensor* tensor) { return b.add("Transpose", {tensor}, {{"perm", order}}); };
  Tensor* signal = swapped(x);
  if (groups > 1) {
    // [groups * depth, batch, ...] becomes [depth, groups * batch, ...].
    const int64_t depth = evaluate(b.x->shape())[1];
    Tensor* spatial = b.add("Slice", {b.shapeOf(x), Integers{2}, Integers{INT64_MAX}});
    const auto reshape = [&](Tensor* tensor, const Integers& leading) {
      return b.add("Reshape", {tensor, b.add("Concat", {leading, spatial}, {{"axis", 0}})});
    };
    Tensor* byGroup = b.add("Reshape", {signal, Integers{groups, depth, -1}});
    signal = reshape(b.add("Transpose", {byGroup}, {{"perm", Integers{1, 0, 2}}}), {depth, -1});
  }
  const Attributes attributes{{"strides", window.dilations},
                              {"dilations", window.strides},
                              {"pads", evaluate(joined(window.padBefore, window.padAfter))},
                              {"group", groups}};
  return b.reshapedLike(croppedLike(b, swapped(b.add("Conv", {signal, swapped(b.dy)}, attributes)), b.x),
                        b.x);
}

}  // namespace

const Stage& convolve(OpBuilder& op, const Stage& x, const Stage& weights, const Stage* bias) {
  Window window = windowOfWeights(op, weights);
  const Shape places = window.slide(op, sublist(x.shape, 2));
  return sumOverTaps(op, x, weights, bias, places, [&](const Indices& at, const Indices& tap) {
    return loadPadded(x, at[0], at[1], window.source(sublist(at, 2), tap));
  });
}

void registerConvolutions() {
  registerOp("Col2Im", columnsToImage);
  registerOp("Conv", [](OpBuilder& op) {
    op.setOutput(0, convolve(op, op.input(0, 3), op.input(1, 3), biasInput(op, 2)));
  });
  registerOp("DeformConv", deformableConvolution);
  registerOp("ConvTranspose", transposedConvolution);

  registerProperties({"Conv", "ConvTranspose"}, {Float16Layer, Expensive});
  registerWeights({"Conv", "DeformConv"}, [](const Op&) { return WeightUses{{1, 0, 1}}; });
  registerWeights({"ConvTranspose"}, [](const Op&) { return WeightUses{{1, 1, 0}}; });
  registerGradient("Conv", convolutionGradient);
}

}  // namespace kiln::ops
