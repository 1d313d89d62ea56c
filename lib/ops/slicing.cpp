// Operators that cut, join, repeat or pad.
#include <algorithm>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

/// Resolves a bound of Slice, where a negative one counts from the end. Sentinels such as INT64_MAX are
/// clamped to values that mean the same and cannot overflow.
Expr sliceBound(const Expr& bound, const Expr& dimension) {
  if (bound.isConstant()) {
    const int64_t near = std::clamp(bound.constant(), -4 * Expr::largestSize, 4 * Expr::largestSize);
    return near < 0 ? dimension + near : Expr(near);
  }
  return bound + dimension * clamp(-bound, 0, 1);
}

void slice(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Indices starts = op.sizes(1);
  const Indices ends = op.sizes(2);
  const Axes axes =
      op.hasInput(3) ? toAxes(op.constant(3).integers(), x.rank()) : axisRange(0, starts.size());
  Integers steps = op.hasInput(4) ? op.constant(4).integers() : Integers(starts.size(), 1);
  expectCount(ends.size(), starts.size(), "ends");
  expectCount(axes.size(), starts.size(), "axes");
  expectCount(steps.size(), starts.size(), "steps");
  if (axes.size() > x.rank()) expectCount(axes.size(), x.rank(), "starts");

  Shape shape = x.shape;
  Indices origin(x.rank());
  Indices strides(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) throw InputError("one of its steps is 0");
    const int64_t step = std::clamp(steps[i], -Expr::largestSize, Expr::largestSize);
    const Expr& dimension = x.shape[axes[i]];
    const Expr highest = step > 0 ? dimension : dimension - 1;
    const Expr first = clamp(sliceBound(starts[i], dimension), 0, highest);
    const Expr last = clamp(sliceBound(ends[i], dimension), step > 0 ? 0 : -1, highest);
    shape[axes[i]] = max(ceilDiv(step > 0 ? last - first : first - last, std::abs(step)), 0);
    origin[axes[i]] = first;
    strides[axes[i]] = step;
  }
  const bool whole = shape == x.shape && strides == Indices(x.rank(), 1);
  op.setOutput(0, whole ? x : op.compute(x.type, shape, [&](Indices at) {
    for (const size_t axis : axes) at[axis] = origin[axis] + at[axis] * strides[axis];
    return x(at);
  }));
}

void splitAlongAxis(OpBuilder& op) {
  const Stage& x = op.input(0);
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  const auto count = static_cast<int64_t>(op.outputCount());
  Shape lengths;
  if (op.hasInput(1)) {
    lengths = op.sizes(1);
  } else {
    lengths.assign(count, ceilDiv(x.shape[axis], count));
    lengths.back() = x.shape[axis] - lengths[0] * (count - 1);
  }
  expectCount(lengths.size(), count, "lengths");
  Expr start;
  for (int64_t i = 0; i < count; ++i) {
    op.setOutput(i, op.compute(x.type, replaced(x.shape, axis, lengths[i]),
                               [&](const Indices& at) { return x(replaced(at, axis, at[axis] + start)); }));
    start = start + lengths[i];
  }
  op.requireEqual(start, x.shape[axis], "the sum of the split sizes and the dimension");
}

void concatenate(OpBuilder& op) {
  const size_t rank = op.input(0).rank();
  Stages parts;
  for (size_t i = 0; i < op.inputCount(); ++i) parts.push_back(&op.input(i, rank, rank));
  op.setOutput(0, concatenated(op, parts, toAxis(op.attributes().get<int64_t>("axis"), rank)));
}

void expand(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Shape shape = broadcastShapes(op, x.shape, op.sizes(1));
  op.setOutput(0, shape == x.shape ? x : op.compute(x.type, shape, [&](const Indices& at) {
    return loadBroadcast(x, at, shape);
  }));
}

void tile(OpBuilder& op) {
  const Stage& x = op.input(0);
  Shape shape = op.sizes(1);
  expectCount(shape.size(), x.rank(), "repeats");
  for (size_t axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * x.shape[axis];
  op.output(x.type, shape, [&](Indices at) {
    for (size_t axis = 0; axis < x.rank(); ++axis) at[axis] = mod(at[axis], x.shape[axis]);
    return x(at);
  });
}

Expr foldInside(const std::string& mode, const Expr& index, const Expr& dimension) {
  if (mode == "edge") return clamp(index, 0, dimension - 1);
  if (mode == "wrap") return mod(index, dimension);
  const Expr phase = mod(index, max(2 * dimension - 2, 1));
  return min(phase, 2 * dimension - 2 - phase);
}

void pad(OpBuilder& op) {
  const Stage& x = op.input(0);
  const std::string mode = op.attributes().choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Axes axes = op.hasInput(3) ? toAxes(op.constant(3).integers(), x.rank()) : axisRange(0, x.rank());
  const Shape pads = op.sizes(1);
  expectCount(pads.size(), 2 * axes.size(), "pads");
  if (pads == Shape(pads.size())) {
    op.setOutput(0, x);
    return;
  }
  Shape shape = x.shape;
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = shape[axes[i]] + pads[i] + pads[axes.size() + i];

  op.output(x.type, shape, [&](Indices at) {
    for (size_t i = 0; i < axes.size(); ++i) {
      Expr& index = at[axes[i]];
      const Expr& after = pads[axes.size() + i];
      if (mode == "constant" || (pads[i] == 0 && after == 0)) {
        index = index - pads[i];
        continue;
      }
      // Negative pads crop first, and what is left is reflected or wrapped.
      const Expr kept = x.shape[axes[i]] + min(pads[i], 0) + min(after, 0);
      op.require(kept - 1, concat("mode ", mode, " needs at least one element to repeat"));
      index = foldInside(mode, index - max(pads[i], 0), kept) - min(pads[i], 0);
    }
    if (mode != "constant") return x(at);
    const bool hasFill = op.hasInput(2) && product(op.input(2).shape) != 0;
    return guard(inside(at, x.shape), x(at), hasFill ? scalarInput(op, 2) : number(x.type, 0));
  });
}

void triangle(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Value diagonal = indexValue(at.back() - at[x.rank() - 2]);
    const Value limit = op.hasInput(1) ? scalarInput(op, 1) : indexValue(0);
    return where(
        op.attributes().flag("upper", true) ? lessEqual(limit, diagonal) : lessEqual(diagonal, limit), x(at),
        0);
  });
}

Tensor* extentOf(Backward& b, Tensor* tensor, int64_t axis) {
  return b.add("Gather", {b.shapeOf(tensor), Integers{axis}});
}

Tensor* concatenationGradient(Backward& b) {
  const int64_t axis = b.op.attributes().get<int64_t>("axis");
  Source start = Integers{0};
  for (size_t i = 0; i < b.index; ++i) start = b.add("Add", {start, extentOf(b, b.op.input(i), axis)});
  return b.add("Slice", {b.dy, start, b.add("Add", {start, extentOf(b, b.x, axis)}), Integers{axis}});
}

Tensor* splitGradient(Backward& b) {
  std::vector<Source> parts;
  for (size_t i = 0; i < b.gradients.size(); ++i)
    parts.emplace_back(b.gradients[i] ? b.gradients[i] : b.filledLike(b.op.output(i), 0));
  return b.add("Concat", parts, {{"axis", b.op.attributes().integer("axis", 0)}});
}

/// Along each axis, slices the positions themselves to learn where every element came from.
Tensor* sliceGradient(Backward& b) {
  const Op& op = b.op;
  const Integers axes = slicedAxesOf(op);
  Tensor* gradient = b.dy;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = axes[i];
    const auto operand = [&](size_t index) { return b.add("Gather", {op.input(index), Integers{i}}); };
    std::vector<Source> inputs{positionsAlong(b, b.x, axis), operand(1), operand(2)};
    if (op.input(4))
      inputs.insert(inputs.end(), {Array::ofIntegers(op.input(1)->type(), {1}, {0}), operand(4)});
    gradient = putBackAt(b, gradient, axis, b.add("Slice", inputs), false);
  }
  return gradient;
}

Tensor* padGradient(Backward& b) {
  if (b.index != 0 || b.op.attributes().text("mode", "constant") != "constant") {
    throw InputError("only the data of a constant Pad has a gradient");
  }
  return b.add("Pad", {b.dy, b.add("Neg", {b.op.input(1)}), nullptr, b.op.input(3)});
}

}  // namespace

// A balanced tree of stages, so that a lookup is short and fusion can cut it anywhere.
const Stage& concatenated(OpBuilder& op, std::span<const Stage* const> parts, size_t axis) {
  if (parts.size() == 1) return *parts[0];
  const Stage& head = concatenated(op, parts.first(parts.size() / 2), axis);
  const Stage& tail = concatenated(op, parts.subspan(parts.size() / 2), axis);
  Shape shape;
  for (size_t i = 0; i < head.rank(); ++i) {
    shape.push_back(i == axis ? head.shape[i] + tail.shape[i]
                              : op.requireEqual(head.shape[i], tail.shape[i],
                                                concat("its inputs' sizes along axis ", i)));
  }
  return op.compute(head.type, shape, [&](const Indices& at) {
    const Expr past = at[axis] - head.shape[axis];
    return guard({past}, tail(replaced(at, axis, past)), head(at));
  });
}

void registerSlicing() {
  registerOp("Concat", concatenate);
  registerOp("Expand", expand);
  registerOp("Pad", pad);
  registerOp("Slice", slice);
  registerOp("Split", splitAlongAxis);
  registerOp("Tile", tile);
  registerOp("Trilu", triangle);

  registerProperties({"Expand", "Slice", "Split", "Tile"}, {MovesData, CarriesErrors, KeepsSignOfZero});
  registerProperties({"Concat", "Pad"}, {KeepsRange, CarriesErrors, KeepsSignOfZero});
  registerGradient("Concat", concatenationGradient);
  registerGradient("Expand", [](Backward& b) { return b.unbroadcast(b.dy); });
  registerGradient("Pad", padGradient);
  registerGradient("Slice", sliceGradient);
  registerGradient("Split", splitGradient);
  registerGradient("Trilu",
                   [](Backward& b) { return b.add("Trilu", {b.dy, b.op.input(1)}, b.op.attributes()); });
}

}  // namespace kiln::ops
