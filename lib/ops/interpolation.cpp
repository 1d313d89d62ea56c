// GridSample, and the pools over regions of interest.
#include "lib/ops/interpolation.h"

#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

Value toIndex(const Value& whole) { return cast(clip(whole, -0x1p29, 0x1p29), Int32); }

Taps nearestTap(const Value& coordinate) {
  return {{toIndex(apply(Round, coordinate)), number(coordinate.type(), 1)}};
}

Taps cubicTaps(const Value& coordinate) {
  constexpr double slope = -0.75;
  const auto inner = [](const Value& d) { return ((slope + 2) * d - (slope + 3)) * d * d + 1; };
  const auto outer = [](const Value& d) { return ((slope * d - 5 * slope) * d + 8 * slope) * d - 4 * slope; };
  const Value below = toIndex(floor(coordinate));
  const Value part = coordinate - floor(coordinate);
  return {{below - 1, outer(part + 1)},
          {below, inner(part)},
          {below + 1, inner(1 - part)},
          {below + 2, outer(2 - part)}};
}

/// With `aligned` corners, indices reflect about the end elements, and otherwise just outside them.
Value reflected(const Value& index, const Expr& dimension, bool aligned) {
  const Value period = asInt32(max(2 * dimension - (aligned ? 2 : 0), 1));
  const Value gap = number(Int32, aligned ? 0 : 1);
  const Value place = apply(Remainder, where(less(index, 0), -index - gap, index), period);
  return where(less(place, asInt32(dimension)), place, period - gap - place);
}

void gridSample(OpBuilder& op) {
  const Stage& x = op.input(0, 3);
  const Stage& grid = op.input(1, x.rank(), x.rank());
  const int64_t rank = std::ssize(x.shape) - 2;
  const Shape places = sublist(grid.shape, 1, grid.rank() - 1);
  requireShape(op, 1, joined(joined({x.shape[0]}, places), {rank}));
  const std::string mode = op.attributes().choice("mode", {"linear", "nearest", "cubic"});
  const std::string padding = op.attributes().choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = op.attributes().flag("align_corners");
  const ElementType real = isReal(x.type) ? arithmeticType(x.type) : Float32;

  op.output(x.type, joined({x.shape[0], x.shape[1]}, places), [&](const Indices& at) {
    std::vector<Taps> axes;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Expr& dimension = x.shape[2 + axis];
      const Value unit = cast(grid(joined(joined({at[0]}, sublist(at, 2)), {rank - 1 - axis})), real) + 1;
      const Value coordinate =
          aligned ? unit / 2 * countAs(real, dimension - 1) : (unit * countAs(real, dimension) - 1) / 2;
      Taps taps = mode == "linear"  ? linearTaps(coordinate)
                  : mode == "cubic" ? cubicTaps(coordinate)
                                    : nearestTap(coordinate);
      for (Tap& tap : taps) {
        if (padding == "border") tap.index = clip(tap.index, 0, asInt32(dimension - 1));
        if (padding == "reflection") tap.index = reflected(tap.index, dimension, aligned);
      }
      axes.push_back(taps);
    }
    return cast(interpolate(op, x, {at[0], at[1]}, axes), arithmeticType(x.type));
  });
}

/// Returns the largest `count` over all regions, for both spatial axes. Every output loops that far.
Shape mostSteps(OpBuilder& op, const Expr& regions,
                const std::function<Value(const Expr&, const Expr&)>& count) {
  return op.readBack(op.compute(Int32, {2}, [&](const Indices& at) {
    const Expr region = op.program().index(regions);
    return apply(Max, reduce(Max, {region}, count(region, at[0])), number(Int32, 0));
  }));
}

/// With the channels before the images, one offset from data reaches any element of a channel.
const Stage& channelsFirst(OpBuilder& op, const Stage& x) {
  return op.compute(x.type, pick(x.shape, {1, 0, 2, 3}),
                    [&](const Indices& at) { return x(pick(at, {1, 0, 2, 3})); });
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
  const auto binSize = [&](const Expr& region, const Expr& axis) {
    const Value length = edge(region, 3 - axis) - edge(region, 1 - axis);
    return (isCentred ? length : apply(Max, length, number(x.type, 1))) /
           cast(elementOf(bins, axis), length.type());
  };
  const auto sampleCount = [&](const Expr& region, const Expr& axis) {
    return ratio > 0 ? asInt32(ratio) : toIndex(apply(Ceil, binSize(region, axis)));
  };
  const Shape steps = ratio > 0 ? Shape(2, ratio) : mostSteps(op, regions, sampleCount);
  constexpr int64_t mostSamples = 4096;
  for (const Expr& count : steps)
    op.require(mostSamples - count, concat("a bin must be at most ", mostSamples, " samples across"));
  const Stage& planes = channelsFirst(op, x);

  op.output(x.type, joined({regions, x.shape[1]}, bins), [&](const Indices& at) {
    const Indices step = op.program().indices(steps);
    std::vector<Taps> axes{{{cast(images({at[0]}), Int32), number(x.type, 1)}}};
    Value isSample = number(Bool, 1);
    Value isInside = isSample;
    Value samples = number(Int32, 1);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Value count = sampleCount(at[0], axis);
      const Value size = binSize(at[0], axis);
      const Value coordinate = edge(at[0], 1 - axis) + countAs(x.type, at[2 + axis]) * size +
                               (countAs(x.type, step[axis]) + 0.5) * size / cast(count, size.type());
      const Value dimension = countAs(x.type, x.shape[2 + axis]);
      isSample = both(isSample, less(asInt32(step[axis]), count));
      isInside = both(isInside, both(lessEqual(-1, coordinate), lessEqual(coordinate, dimension)));
      samples = samples * apply(Max, count, number(Int32, 0));
      axes.push_back(linearTaps(clip(coordinate, 0, dimension - 1)));
    }
    const Value value = where(isInside, interpolate(op, planes, {at[1]}, axes, combiner), 0);
    const Value total =
        reduce(combiner, step, select(isSample, value, literal(x.type, identityOf(combiner, x.type))));
    return where(less(0, samples), combiner == Add ? total / cast(samples, total.type()) : total, 0);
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
  const auto binSize = [&](const Expr& region, const Expr& axis) {
    const Value length = apply(Max, edge(region, 4 - axis) - edge(region, 2 - axis) + 1, number(x.type, 1));
    return length / cast(elementOf(bins, axis), length.type());
  };
  const Shape steps = mostSteps(op, regions, [&](const Expr& region, const Expr& axis) {
    return apply(Min, toIndex(binSize(region, axis)) + 2, cast(elementOf(sublist(x.shape, 2), axis), Int32));
  });
  const Stage& planes = channelsFirst(op, x);

  op.output(x.type, joined({regions, x.shape[1]}, bins), [&](const Indices& at) {
    const Indices step = op.program().indices(steps);
    Value offset = toIndex(boxes({at[0], 0}));
    Value isInside = number(Bool, 1);
    Value hasAny = isInside;
    for (int64_t axis = 0; axis < 2; ++axis) {
      const auto bound = [&](Opcode rounding, const Expr& bin) {
        return clip(
            toIndex(apply(rounding, countAs(x.type, bin) * binSize(at[0], axis)) + edge(at[0], 2 - axis)), 0,
            asInt32(x.shape[2 + axis]));
      };
      const Value first = bound(Floor, at[2 + axis]);
      const Value end = bound(Ceil, at[2 + axis] + 1);
      offset = offset * asInt32(x.shape[2 + axis]) + first + asInt32(step[axis]);
      isInside = both(isInside, less(first + asInt32(step[axis]), end));
      hasAny = both(hasAny, less(first, end));
    }
    return where(hasAny,
                 reduce(Max, step,
                        select(isInside, loadAtOffset(op, planes, {at[1]}, offset),
                               literal(x.type, lowestScalar(x.type)))),
                 0);
  });
}

}  // namespace

Taps linearTaps(const Value& coordinate) {
  const Value below = toIndex(floor(coordinate));
  const Value part = coordinate - floor(coordinate);
  return {{below, 1 - part}, {below + 1, part}};
}

Value interpolate(OpBuilder& op, const Stage& x, const Indices& leading, const std::vector<Taps>& axes,
                  Opcode combiner) {
  struct Corner {
    Value offset;
    Value weight;
    Value isInside;
  };
  const ElementType real = axes[0][0].weight.type();
  std::vector<Corner> corners{{number(Int32, 0), number(real, 1), number(Bool, 1)}};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Value dimension = asInt32(x.shape[leading.size() + axis]);
    std::vector<Corner> extended;
    for (const Corner& corner : corners) {
      for (const auto& [index, weight] : axes[axis]) {
        extended.push_back({corner.offset * dimension + index, weight * corner.weight,
                            both(corner.isInside, both(lessEqual(0, index), less(index, dimension)))});
      }
    }
    corners = std::move(extended);
  }
  Value total;
  for (const Corner& corner : corners) {
    const Value term =
        where(corner.isInside, cast(loadAtOffset(op, x, leading, corner.offset), real) * corner.weight, 0);
    total = total ? apply(combiner, total, term) : term;
  }
  return total;
}

void registerInterpolation() {
  registerOp("GridSample", gridSample);
  registerOp("MaxRoiPool", poolRegions);
  registerOp("RoiAlign", alignRegions);
  registerProperties({"GridSample", "MaxRoiPool", "RoiAlign"}, {TakesCoordinates});
}

}  // namespace kiln::ops
