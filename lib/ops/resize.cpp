// Resize, one axis at a time. Source positions and weights are stages of their own: they are small, and for
// static shapes they are computed when compiling. Where runtimes disagree, this follows onnxruntime.
#include <algorithm>
#include <cmath>

#include "lib/expr/float_sizes.h"
#include "lib/ops/interpolation.h"
#include "lib/ops/properties.h"
#include "lib/ops/resize_axes.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

Value floatValue(const Expr& bits) {
  return bits.isConstant() ? number(Float32, floatOfBits(bits.constant()))
                           : bitcast(cast(indexValue(bits), Uint32), Float32);
}

/// `whenChanged`, but `whenCopied` in the runs that only copy the axis.
Value unlessCopied(const AxisResize& resize, const Value& whenChanged, const Value& whenCopied) {
  return select(less(0, asInt32(resize.change)), whenChanged, whenCopied);
}

/// Rounds towards 0, and saturates.
Value toInteger(const Value& value, ElementType type) {
  const auto limit = [&](Scalar extreme) { return castScalar(extreme, type, Float64).real(); };
  // The largest float32 that is not above the limit.
  const double highest = std::floor(std::nextafter(static_cast<float>(limit(highestScalar(type)) + 1), 0.0F));
  return cast(clip(value, limit(lowestScalar(type)), highest), type);
}

class Resizer {
 public:
  explicit Resizer(OpBuilder& op)
      : op_(op),
        mode_(op.attributes().choice("mode", {"nearest", "linear", "cubic"})),
        transform_(op.attributes().choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
             "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
        rounding_(op.attributes().choice("nearest_mode",
                                         {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        antialias_(op.attributes().flag("antialias")) {}

  void build() {
    const Stage* result = &op_.input(0);
    const bool crops = transform_ == "tf_crop_and_resize";
    std::vector<AxisResize> resizes = readAxisResizes(op_, crops);
    for (const AxisResize& resize : resizes)
      op_.require(resize.from - min(resize.to, 1), "an empty axis cannot be resized");
    const bool interpolatesIntegers = mode_ != "nearest" && !isReal(result->type);
    if (interpolatesIntegers && result->type == Bool)
      throw InputError("mode ", mode_, " cannot resize bool data");
    if (interpolatesIntegers && mode_ == "linear" && !antialias_ && !resizes.empty()) {
      result = &linearOfIntegers(*result, resizes);
    } else {
      // Integers are rounded after each axis, so the order of the axes affects the result.
      if (interpolatesIntegers) std::ranges::sort(resizes, std::greater(), &AxisResize::axis);
      for (const AxisResize& resize : resizes)
        result = mode_ == "nearest" ? &nearest(*result, resize) : &filtered(*result, resize);
    }
    if (crops && !resizes.empty()) result = &extrapolate(*result, resizes);
    op_.setOutput(0, *result);
  }

 private:
  Value transformed(const AxisResize& resize, const Value& i) const {
    const Value from = countAs(Float32, resize.from);
    const Value to = countAs(Float32, resize.to);
    const Value scale = floatValue(resize.scaleBits);
    const Value single = equal(to, 1);
    Value centred = (i + 0.5) / scale - 0.5;
    if (transform_ == "asymmetric") return i / scale;
    if (transform_ == "tf_half_pixel_for_nn") return (i + 0.5) / scale;
    if (transform_ == "align_corners") return where(single, 0, i * (from - 1) / (to - 1));
    if (transform_ == "pytorch_half_pixel") return where(single, 0, centred);
    if (transform_ == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centred;
    if (transform_ == "half_pixel") return centred;
    return where(
        single, (from - 1) * ((resize.cropStart + resize.cropEnd) / 2),
        (from - 1) * resize.cropStart + i * (resize.cropEnd - resize.cropStart) * (from - 1) / (to - 1));
  }

  /// Where in the input an output index falls.
  Value coordinate(const AxisResize& resize, const Expr& index) const {
    const Value i = countAs(Float32, index);
    return unlessCopied(resize, transformed(resize, i), i);
  }

  const Stage& indexTable(const AxisResize& resize, const std::function<Value(const Value&)>& round) {
    return op_.compute(Int32, {resize.to}, [&](const Indices& at) {
      return cast(clip(round(coordinate(resize, at[0])), -0x1p30, 0x1p30), Int32);
    });
  }

  Value rounded(const Value& position) const {
    if (!rounding_.starts_with("round")) return apply(rounding_ == "floor" ? Floor : Ceil, position);
    // A position this close to a half is treated as a tie that rounding errors have moved.
    constexpr double nearTie = 1e-6;
    const Value pastHalf = position - floor(position) - 0.5;
    const Value goesUp =
        rounding_ == "round_prefer_floor" ? less(nearTie, pastHalf) : lessEqual(-nearTie, pastHalf);
    return floor(position) + cast(goesUp, Float32);
  }

  const Stage& nearest(const Stage& x, const AxisResize& resize) {
    const size_t axis = resize.axis;
    const Shape shape = replaced(x.shape, axis, resize.to);
    const float scale = resize.constantScale().value_or(0);
    const bool repeats = transform_ == "asymmetric"
                             ? rounding_ == "floor"
                             : transform_ == "half_pixel" && rounding_.starts_with("round");
    if (repeats && scale >= 1 && scale == std::floor(scale)) {
      return op_.compute(x.type, shape, [&](const Indices& at) {
        return x(replaced(at, axis, floorDiv(at[axis], static_cast<int64_t>(scale))));
      });
    }
    const Stage& source = indexTable(resize, [&](const Value& position) { return rounded(position); });
    return op_.compute(x.type, shape,
                       [&](const Indices& at) { return loadAlong(op_, x, at, axis, source({at[axis]})); });
  }

  Value filter(const Value& distance) const {
    if (mode_ == "linear") return apply(Max, 1 - distance, number(Float32, 0));
    const double a = op_.attributes().real("cubic_coeff_a", -0.75);
    const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    const Value far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
    return where(lessEqual(distance, 1), near, where(less(distance, 2), far, 0));
  }

  /// The weight of each output's taps, which start at `first`. Antialiasing widens the filter by 1 /
  /// `squeeze`.
  const Stage& weightTable(const AxisResize& resize, const Stage& first, const Expr& tapCount,
                           const Value& squeeze) {
    const Stage& raw = op_.compute(Float32, {resize.to, tapCount}, [&](const Indices& at) {
      const Value position = cast(first({at[0]}), Float32) + countAs(Float32, at[1]);
      Value weight = filter(abs(position - coordinate(resize, at[0])) * squeeze);
      if (!op_.attributes().flag("exclude_outside")) return weight;
      return where(both(lessEqual(0, position), less(position, countAs(Float32, resize.from))), weight, 0);
    });
    const Stage& total = reduceAxes(op_, Float32, raw.shape, {1}, Add, std::cref(raw));
    return op_.compute(Float32, raw.shape,
                       [&](const Indices& at) { return raw(at) / loadReduced(total, at); });
  }

  const Stage& filtered(const Stage& x, const AxisResize& resize) {
    const int64_t radius = mode_ == "linear" ? 1 : 2;
    const Expr one = bitsOfFloat(1);
    const Expr squeeze = antialias_ ? floatOperation("float_min", {resize.scaleBits, one}) : one;
    const Expr widened = floatOperation("float_div", {bitsOfFloat(static_cast<float>(radius)), squeeze});
    // The upper bound matters only for an empty result, whose scale may be 0.
    const Expr reach = clamp(floatOperation("to_integer", {floatOperation("float_ceil", {widened})}), radius,
                             4 * resize.from + 4);
    const Stage& first = indexTable(
        resize, [&](const Value& position) { return floor(position) - countAs(Float32, reach - 1); });
    const Stage& weights = weightTable(resize, first, 2 * reach, floatValue(squeeze));

    const size_t axis = resize.axis;
    const ElementType sumType = isReal(x.type) ? arithmeticType(x.type) : Float32;
    return op_.compute(x.type, replaced(x.shape, axis, resize.to), [&](const Indices& at) {
      const Expr tap = op_.program().index(weights.shape[1]);
      const Value value = cast(loadAlong(op_, x, at, axis, first({at[axis]}) + asInt32(tap)), sumType);
      const Value sum = reduce(Add, {tap}, value * cast(weights({at[axis], tap}), sumType));
      // A copy must not pick up a neighbour's NaN through a weight of 0.
      return unlessCopied(resize, isReal(x.type) ? sum : toInteger(floor(sum + 0.5), x.type),
                          x(replaced(at, axis, min(at[axis], x.shape[axis] - 1))));
    });
  }

  /// The result is truncated, so the last bit of the sum matters. It is formed in onnxruntime's order, over
  /// all axes at once.
  const Stage& linearOfIntegers(const Stage& x, const std::vector<AxisResize>& resizes) {
    Shape shape = x.shape;
    for (const AxisResize& resize : resizes) shape[resize.axis] = resize.to;
    const size_t leading = std::ranges::min(resizes, {}, &AxisResize::axis).axis;
    return op_.compute(x.type, shape, [&](const Indices& at) {
      std::vector<Taps> axes;
      for (size_t axis = leading; axis < x.rank(); ++axis)
        axes.push_back({{asInt32(at[axis]), number(Float32, 1)}});
      for (const AxisResize& resize : resizes) {
        const Value last = countAs(Float32, resize.from - 1);
        const Value position = clip(coordinate(resize, at[resize.axis]), 0, last);
        const Value below = floor(position);
        const Value above = apply(Min, below + 1, last);
        axes[resize.axis - leading] = {
            {cast(below, Int32), where(equal(below, above), 0.5, above - position)},
            {cast(above, Int32), where(equal(below, above), 0.5, position - below)}};
      }
      return toInteger(interpolate(op_, x, sublist(at, 0, leading), axes), x.type);
    });
  }

  const Stage& extrapolate(const Stage& x, const std::vector<AxisResize>& resizes) {
    return op_.compute(x.type, x.shape, [&](const Indices& at) {
      Value outside = number(Bool, 0);
      for (const AxisResize& resize : resizes) {
        const Value position = coordinate(resize, at[resize.axis]);
        outside =
            either(outside, either(less(position, 0), less(countAs(Float32, resize.from - 1), position)));
      }
      return where(outside, op_.attributes().real("extrapolation_value", 0), x(at));
    });
  }

  OpBuilder& op_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
  bool antialias_;
};

}  // namespace

void registerResize() {
  registerOp("Resize", [](OpBuilder& op) { Resizer(op).build(); });
  registerProperties({"Resize"}, {MovesData, TakesCoordinates});
}

}  // namespace kiln::ops
