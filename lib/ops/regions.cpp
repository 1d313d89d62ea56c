// Pools over regions of interest. Each bin loops over its own samples, and all channels of a bin take the
// same ones, so the channels are made contiguous.
#include "lib/ops/interpolation.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

/// As [channel, image, row, column], so that one offset from data reaches any element of a channel.
const Stage& planesOf(OpBuilder& op, const Stage& x) {
  const Stage& stored = op.program().pin(op.compute(
      x.type, pick(x.shape, {0, 2, 3, 1}), [&](const Indices& at) { return x(pick(at, {0, 3, 1, 2})); }));
  return op.compute(x.type, pick(x.shape, {1, 0, 2, 3}),
                    [&](const Indices& at) { return stored(pick(at, {1, 2, 3, 0})); });
}

/// Folds `term` over the two `steps`, each up to its int32 count.
Value foldOverBin(const Indices& steps, const Values& counts, Opcode combiner, Value term) {
  const Value identity = literal(term.type(), identityOf(combiner, term.type()));
  for (const size_t axis : {1, 0})
    term = foldWhile(steps[axis], less(asInt32(steps[axis]), counts[axis]), combiner, identity, term);
  return term;
}

void alignRegions(OpBuilder& op) {
  const Stage& x = op.input(0, 4, 4);
  const Expr regions = op.input(1, 2, 2).shape[0];
  const Stage& boxes = requireShape(op, 1, {regions, 4});
  const Stage& images = requireShape(op, 2, {regions});
  const Attributes& attributes = op.attributes();
  const bool isCentred = attributes.choice("coordinate_transformation_mode",
                                           {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Opcode combiner = attributes.choice("mode", {"avg", "max"}) == "avg" ? Add : Max;
  const Shape bins{attributes.integer("output_height", 1), attributes.integer("output_width", 1)};
  const int64_t ratio = attributes.integer("sampling_ratio", 0);
  const auto edge = [&](const Expr& region, const Expr& index) {
    return boxes({region, index}) * attributes.real("spatial_scale", 1) - (isCentred ? 0.5 : 0);
  };
  // Samples whose number follows from the box are over half a pixel apart, so only so many touch the image.
  const Shape mostSteps = ratio > 0 ? Shape(2, ratio) : Shape{2 * x.shape[2] + 8, 2 * x.shape[3] + 8};
  const Stage& planes = planesOf(op, x);

  op.output(x.type, joined({regions, x.shape[1]}, bins), [&](const Indices& at) {
    const Indices steps = op.program().indices(mostSteps);
    std::vector<Taps> axes{{{cast(images({at[0]}), Int32), number(x.type, 1)}}};
    Values counts;
    Value isInside = number(Bool, 1);
    Value samples = number(x.type, 1);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Value length = edge(at[0], 3 - axis) - edge(at[0], 1 - axis);
      const Value size =
          (isCentred ? length : apply(Max, length, number(x.type, 1))) / countAs(x.type, bins[axis]);
      const Value count = ratio > 0 ? countAs(x.type, ratio) : where(less(0, size), apply(Ceil, size), 0);
      const Value start = edge(at[0], 1 - axis) + countAs(x.type, at[2 + axis]) * size;
      // The samples before the image are all 0, so one of them stands for the rest.
      const Value skipped =
          ratio > 0 ? number(x.type, 0) : clip(floor((-1 - start) * count / size) - 2, 0, count - 1);
      const Value coordinate = start + (skipped + countAs(x.type, steps[axis]) + 0.5) * size / count;
      const Value dimension = countAs(x.type, x.shape[2 + axis]);
      isInside = both(isInside, both(lessEqual(-1, coordinate), lessEqual(coordinate, dimension)));
      counts.push_back(toIndex(where(less(0, count), count - skipped, 0)));
      samples = samples * count;
      axes.push_back(linearTaps(clip(coordinate, 0, dimension - 1)));
    }
    const Value total = foldOverBin(steps, counts, combiner,
                                    where(isInside, interpolate(op, planes, {at[1]}, axes, combiner), 0));
    return where(less(0, samples), combiner == Add ? total / samples : total, 0);
  });
}

void poolRegions(OpBuilder& op) {
  const Stage& x = op.input(0, 4, 4);
  const Expr regions = op.input(1, 2, 2).shape[0];
  const Stage& boxes = requireShape(op, 1, {regions, 5});
  const Shape bins = toShape(op.attributes().get<Integers>("pooled_shape"));
  expectCount(bins.size(), 2, "dimensions in pooled_shape");
  const auto edge = [&](const Expr& region, const Expr& index) {
    const Value scaled = boxes({region, index}) * op.attributes().real("spatial_scale", 1);
    return where(less(scaled, 0), -floor(0.5 - scaled), floor(scaled + 0.5));
  };
  const Stage& planes = planesOf(op, x);

  op.output(x.type, joined({regions, x.shape[1]}, bins), [&](const Indices& at) {
    const Indices steps = op.program().indices(sublist(x.shape, 2));
    Value offset = toIndex(boxes({at[0], 0}));
    Values counts;
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Value length = apply(Max, edge(at[0], 4 - axis) - edge(at[0], 2 - axis) + 1, number(x.type, 1));
      const Value size = length / countAs(x.type, bins[axis]);
      const auto bound = [&](Opcode rounding, const Expr& bin) {
        return clip(toIndex(apply(rounding, countAs(x.type, bin) * size) + edge(at[0], 2 - axis)), 0,
                    asInt32(x.shape[2 + axis]));
      };
      const Value first = bound(Floor, at[2 + axis]);
      counts.push_back(bound(Ceil, at[2 + axis] + 1) - first);
      offset = offset * asInt32(x.shape[2 + axis]) + first + asInt32(steps[axis]);
    }
    const Value most = foldOverBin(steps, counts, Max, loadAtOffset(op, planes, {at[1]}, offset));
    return where(both(less(0, counts[0]), less(0, counts[1])), most, 0);
  });
}

}  // namespace

void registerRegions() {
  registerOp("MaxRoiPool", poolRegions);
  registerOp("RoiAlign", alignRegions);
  registerProperties({"MaxRoiPool", "RoiAlign"}, {TakesCoordinates});
}

}  // namespace kiln::ops
