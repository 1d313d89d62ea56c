// Convolutions of any rank and grouping. Channels are the innermost reduction and the contiguous axis of the
// result, so that one convolution reads another's output in order.
#include "kiln/ops/window.h"

namespace kiln::ops {
namespace {

int64_t groupCount(OpBuilder& op) {
  const int64_t groups = op.attributes().integer("group", 1);
  if (groups < 1) throw InputError("its group is ", groups);
  op.require(-mod(op.input(1).shape[0], groups),
             concat("the weights ", op.input(1).shape, " must divide into ", groups, " groups"));
  return groups;
}

Window windowOfWeights(OpBuilder& op) {
  const Shape kernel = sublist(op.input(1).shape, 2);
  const Integers stated = op.attributes().integers("kernel_shape");
  if (!stated.empty() && isStatic(kernel) && toShape(stated) != kernel) {
    throw InputError("its kernel_shape is ", stated, ", but its weights have ", kernel);
  }
  return {op, kernel};
}

Value addBias(OpBuilder& op, const Value& sum, const Expr& channel, const Expr& channels) {
  if (!op.hasInput(2)) return sum;
  op.requireEqual(op.input(2, 1, 1).shape[0], channels, "the length of the bias and the output channels");
  return sum + op.input(2)({channel});
}

Value loadPadded(const Stage& x, const Expr& batch, const Expr& channel, const Indices& spatial) {
  return guard(inside(spatial, sublist(x.shape, 2)), x(joined({batch, channel}, spatial)), number(x.type, 0));
}

void convolution(OpBuilder& op) {
  const Stage& x = op.input(0, 3);
  const Stage& weights = op.input(1, x.rank(), x.rank());
  const int64_t groups = groupCount(op);
  const Expr& features = weights.shape[0];
  const Expr& depth = weights.shape[1];
  op.requireEqual(x.shape[1], depth * groups, "the channels of the input and of the weights");
  Window window = windowOfWeights(op);

  const Shape shape = joined({x.shape[0], features}, window.slide(op, sublist(x.shape, 2)));
  op.output(x.type, shape, [&](const Indices& at) {
      const Indices tap = op.program().indices(window.kernel);
      const Expr channel = op.program().index(depth);
      const Expr group = floorDiv(at[1], floorDiv(features, groups));
      const Value sum =
          contract(joined(tap, {channel}),
                   loadPadded(x, at[0], group * depth + channel, window.source(sublist(at, 2), tap)),
                   weights(joined({at[1], channel}, tap)));
      return addBias(op, sum, at[1], features);
    }).minorAxis = 1;
}

/// Settles the padding, which crops the full result, and returns what is left.
Shape transposedExtents(OpBuilder& op, Window& window, const Shape& input) {
  const Integers extra = op.attributes().integers("output_padding", Integers(window.rank()));
  expectCount(extra.size(), window.rank(), "output paddings");
  Shape stated = toShape(op.attributes().integers("output_shape"));
  if (stated.size() == window.rank() + 2) stated = sublist(stated, 2);
  if (!stated.empty()) expectCount(stated.size(), window.rank(), "output extents");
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
  const int64_t groups = groupCount(op);
  op.requireEqual(x.shape[1], weights.shape[0], "the channels of the input and of the weights");
  const Expr depth = floorDiv(weights.shape[0], groups);
  const Expr features = weights.shape[1] * groups;
  Window window = windowOfWeights(op);
  const Shape extents = transposedExtents(op, window, sublist(x.shape, 2));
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
    return addBias(op, phased(source), at[1], features);
  });
}

}  // namespace

void registerConvolutions() {
  registerOp("Conv", convolution);
  registerOp("ConvTranspose", transposedConvolution);
}

}  // namespace kiln::ops
