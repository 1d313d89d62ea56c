#include "lib/ops/interpolation.h"

#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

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

}  // namespace

Value toIndex(const Value& whole) { return cast(clip(whole, -0x1p29, 0x1p29), Int32); }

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
  registerProperties({"GridSample"}, {TakesCoordinates});
}

}  // namespace kiln::ops
