// onnxruntime's operators that shape, pick and resample tensors. Most are early forms of standard ones.
#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

using enum ElementType;

Tensor* asScalar(NodeExpansion& b, Tensor* x) { return x ? b.add("Reshape", {x, Integers{}}) : nullptr; }
Tensor* asList(NodeExpansion& b, Tensor* x) { return b.add("Reshape", {b.toInt64(x), Integers{-1}}); }

Tensors expandDims(NodeExpansion& b) { return {b.add("Unsqueeze", {b.input(0), asList(b, b.input(1))})}; }

Tensors gatherSlices(NodeExpansion& b) { return {b.add("GatherND", {b.input(0), b.toInt64(b.input(1))})}; }

Tensors pad(NodeExpansion& b) {
  return {b.add("Pad", {b.input(0), asList(b, b.input(1)), asScalar(b, b.optional(2))}, b.attributes)};
}

Tensors range(NodeExpansion& b) {
  Tensor* step = b.optional(2) ? asScalar(b, b.input(2)) : b.scalar(b.input(0), 1);
  return {b.add("Range", {asScalar(b, b.input(0)), asScalar(b, b.input(1)), step})};
}

Tensors unique(NodeExpansion& b) {
  const Op* found = b.addOp("Unique", {b.input(0, 1)}, {{"sorted", 0}}, 4);
  return {found->output(0), found->output(2), found->output(3)};
}

Tensors unfold(NodeExpansion& b) {
  Tensor* x = b.input(0);
  const int64_t axis = positiveAxis(b.attributes.integer("dim", -1), x->rank());
  const int64_t size = b.attributes.get<int64_t>("size");
  const int64_t step = b.attributes.integer("step", 1);
  if (axis < 0 || axis >= std::ssize(x->shape()) || size < 1 || step < 1)
    throw InputError("its dim must be an axis of ", x->shape(), ", and its size and step must be positive");
  Tensor* end = b.add("Sub", {b.sizeOf(x, axis), wholeNumber(size - 1)});
  Tensor* starts = b.add("Range", {wholeNumber(0), end, wholeNumber(step)});
  Tensor* places = b.plus(b.withAxes(starts, {1}), b.upTo(b.graph().addWeight(wholeNumber(size))));
  return {moveAxis(b, b.add("Gather", {x, places}, {{"axis", axis}}), axis + 1, std::ssize(x->shape()))};
}

/// Where the crops sample one of the two axes of the image. Each is [boxes, height, 1] or [boxes, 1, width].
struct Samples {
  Tensor* isInside;
  Tensor* below;
  Tensor* above;
  Tensor* fraction;
};

Samples cropSamples(NodeExpansion& b, int64_t axis, bool isNearest) {
  Tensor* size = b.toInt64(b.add("Gather", {b.input(3, 1), wholeNumber(axis)}));
  Tensor* steps = b.withAxes(b.cast(b.upTo(size), Float32), {1 - axis});
  Tensor* lastStep = b.add("Sub", {b.cast(size, Float32), 1.0});
  Tensor* lastPixel = b.add("Sub", {b.cast(b.sizeOf(b.input(0), axis + 2), Float32), 1.0});
  const auto edge = [&](int64_t column) {
    return b.add("Mul", {b.withAxes(b.cut(b.input(1, 2), 1, column, column + 1), {2}), lastPixel});
  };
  Tensor* start = edge(axis);
  Tensor* end = edge(axis + 2);
  Tensor* at = b.plus(start, b.add("Mul", {steps, b.add("Div", {b.add("Sub", {end, start}), lastStep})}));
  // Rounding must not take the last sample out of an image whose edge the box shares.
  at = b.add("Where", {b.add("Equal", {steps, lastStep}), end, at});
  at = b.add("Where", {b.add("Equal", {lastStep, 0.0}), b.add("Mul", {b.plus(start, end), 0.5}), at});
  Tensor* isInside =
      b.add("And", {b.add("GreaterOrEqual", {at, 0.0}), b.add("LessOrEqual", {at, lastPixel})});
  at = b.add("Where", {isInside, at, 0.0});
  Tensor* below = b.add("Floor", {isNearest ? b.add("Add", {at, 0.5}) : at});
  return {isInside, b.toInt64(below), b.toInt64(b.add("Ceil", {at})), b.add("Sub", {at, below})};
}

Tensors cropAndResize(NodeExpansion& b) {
  Tensor* x = b.input(0, 4);
  const bool isNearest = b.attributes.choice("mode", {"bilinear", "nearest"}) == "nearest";
  const Samples rows = cropSamples(b, 0, isNearest);
  const Samples columns = cropSamples(b, 1, isNearest);
  Tensor* pixels = b.add("Flatten", {b.permuted(x, {1, 0, 2, 3})});
  Tensor* firstRows = b.add("Mul", {b.withAxes(b.toInt64(b.input(2, 1)), {1, 2}), b.sizeOf(x, 2)});
  const auto pixel = [&](Tensor* row, Tensor* column) {
    Tensor* places = b.plus(b.add("Mul", {b.plus(firstRows, row), b.sizeOf(x, 3)}), column);
    return b.add("Gather", {pixels, places}, {{"axis", 1}});
  };
  const auto blend = [&](Tensor* first, Tensor* second, Tensor* fraction) {
    return b.plus(first, b.add("Mul", {b.add("Sub", {second, first}), fraction}));
  };
  const auto along = [&](Tensor* row) {
    return blend(pixel(row, columns.below), pixel(row, columns.above), columns.fraction);
  };
  Tensor* crops = isNearest ? pixel(rows.below, columns.below)
                            : blend(along(rows.below), along(rows.above), rows.fraction);
  crops = b.add("Where", {b.add("And", {rows.isInside, columns.isInside}), crops,
                          double{b.attributes.real("extrapolation_value", 0)}});
  return {b.permuted(crops, {1, 0, 2, 3})};
}

}  // namespace

OperatorTable indexingOperators() {
  return {
      {"CropAndResize", {cropAndResize, 4, {"extrapolation_value", "mode"}}},
      {"ExpandDims", {expandDims, 2}},
      {"GatherND", {gatherSlices, 2}},
      {"Pad", {pad, 3, {"mode"}}},
      {"Range", {range, 3}},
      {"UnfoldTensor", {unfold, 1, {"dim", "size", "step"}}},
      {"Unique", {unique, 1}},
  };
}

}  // namespace kiln
