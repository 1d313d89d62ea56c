// Resize, one axis at a time. Source positions and weights are stages of their own: they are small, and for
// static shapes they are computed when compiling.
#include <algorithm>
#include <cmath>

#include "kiln/ops/common.h"

namespace kiln::ops {
namespace {

using enum Opcode;
constexpr ElementType real = ElementType::Float32;

/// The scale of a dynamic extent must be a whole number of these parts.
constexpr int64_t exactDenominator = 1024;

struct AxisResize {
  size_t axis = 0;
  Expr from;
  Expr to;
  std::optional<float> scale;  ///< unknown only where it is the ratio of dynamic extents
  double cropStart = 0;
  double cropEnd = 1;
};

Expr scaledExtent(const Expr& extent, float scale) {
  if (!std::isfinite(scale) || scale <= 0 || scale > 1e6F) throw InputError("one of its scales is ", scale);
  if (extent.isConstant()) return static_cast<int64_t>(static_cast<float>(extent.constant()) * scale);
  const float numerator = scale * exactDenominator;
  if (numerator != std::floor(numerator)) {
    throw InputError("the scale ", scale, " of the dynamic extent ", extent,
                     " is not exact in binary; pin it with --input_shape");
  }
  return floorDiv(extent * static_cast<int64_t>(numerator), exactDenominator);
}

bool hasSizes(const OpBuilder& op) { return op.hasInput(3) && product(op.input(3).shape) != 0; }

void keepAspectRatio(OpBuilder& op, std::vector<AxisResize>& resizes) {
  const std::string policy =
      op.attributes().choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  std::vector<float> scales;
  for (const AxisResize& resize : resizes) {
    if (!resize.scale) throw InputError(policy, " needs static extents; pin them with --input_shape");
    scales.push_back(*resize.scale);
  }
  const float scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (AxisResize& resize : resizes) {
    resize.scale = scale;
    resize.to = std::llround(scale * static_cast<float>(resize.from.constant()));
  }
}

std::vector<AxisResize> readResizes(OpBuilder& op, bool crops) {
  const Stage& x = op.input(0, 1);
  const Integers named = op.attributes().integers("axes");
  const Axes axes = named.empty() ? axisRange(0, x.rank()) : toAxes(named, x.rank());
  const bool bySizes = hasSizes(op);
  // These two work out a scale from the sizes, so the sizes cannot come from data.
  const bool needsScale = op.attributes().flag("antialias") ||
                          op.attributes().text("keep_aspect_ratio_policy", "stretch") != "stretch";
  if (bySizes && needsScale && !op.op().input(3)->facts().elements) op.constant(3);
  const Shape sizes = bySizes ? op.sizes(3) : Shape();
  expectCount(bySizes ? sizes.size() : op.constant(2).size(), axes.size(), bySizes ? "sizes" : "scales");
  if (crops) expectCount(op.constant(1).size(), 2 * axes.size(), "bounds in roi");

  std::vector<AxisResize> resizes(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    AxisResize& resize = resizes[i];
    resize.axis = axes[i];
    resize.from = x.shape[axes[i]];
    if (crops) {
      resize.cropStart = op.constant(1).realAt(i);
      resize.cropEnd = op.constant(1).realAt(std::ssize(axes) + i);
    }
    if (!bySizes) {
      resize.scale = static_cast<float>(op.constant(2).realAt(i));
      resize.to = scaledExtent(resize.from, *resize.scale);
      continue;
    }
    resize.to = sizes[i];
    const Expr ratio = floorDiv(resize.to, resize.from);
    if (resize.from.isConstant() && resize.to.isConstant()) {
      resize.scale = static_cast<float>(resize.to.constant()) / static_cast<float>(resize.from.constant());
    } else if (ratio.isConstant() && ratio * resize.from == resize.to) {
      resize.scale = static_cast<float>(ratio.constant());
    }
  }
  if (bySizes) keepAspectRatio(op, resizes);
  return resizes;
}

class Resizer {
 public:
  explicit Resizer(OpBuilder& op)
      : op_(op),
        mode_(op.attributes().choice("mode", {"nearest", "linear", "cubic"})),
        transform_(op.attributes().choice("coordinate_transformation_mode",
                                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                           "align_corners", "asymmetric", "tf_crop_and_resize"})),
        rounding_(op.attributes().choice("nearest_mode",
                                         {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {}

  void build() {
    const Stage* result = &op_.input(0);
    const bool crops = transform_ == "tf_crop_and_resize";
    if (mode_ != "nearest" && !isReal(result->type)) {
      throw InputError("mode ", mode_, " is not supported on ", result->type,
                       " data; cast it to float first");
    }
    for (const AxisResize& resize : readResizes(op_, crops)) {
      if (resize.scale == 1 && resize.cropStart == 0 && resize.cropEnd == 1) continue;
      op_.require(resize.from - min(resize.to, 1), "an empty axis cannot be resized");
      if (transform_ == "align_corners" && !hasSizes(op_)) requireWholeExtent(resize);
      result = mode_ == "nearest" ? &nearest(*result, resize) : &interpolate(*result, resize);
      if (crops) result = &extrapolate(*result, resize);
    }
    op_.setOutput(0, *result);
  }

 private:
  /// ONNX's reference aligns the corners to the extent before it is rounded, and onnxruntime to that after.
  void requireWholeExtent(const AxisResize& resize) {
    const float scale = resize.scale.value_or(1);
    const std::string message = concat("with align_corners, runtimes disagree unless ", resize.from,
                                       " times the scale ", scale, " is whole; give sizes instead of scales");
    if (!resize.from.isConstant()) {
      op_.require(resize.to * exactDenominator - resize.from * static_cast<int64_t>(scale * exactDenominator),
                  message);
    } else if (static_cast<float>(resize.from.constant()) * scale !=
               static_cast<float>(resize.to.constant())) {
      throw InputError(message);
    }
  }

  static Value scaleOf(const AxisResize& resize) {
    return resize.scale ? number(real, *resize.scale) : countAs(real, resize.to) / countAs(real, resize.from);
  }

  /// Where in the input an output index falls.
  Value coordinate(const AxisResize& resize, const Expr& index) const {
    const Value i = countAs(real, index);
    const Value from = countAs(real, resize.from);
    const Value to = countAs(real, resize.to);
    const Value scale = scaleOf(resize);
    const Value single = equal(to, 1);
    Value centred = (i + 0.5) / scale - 0.5;
    if (transform_ == "asymmetric") return i / scale;
    if (transform_ == "align_corners") return where(single, 0, i * (from - 1) / (to - 1));
    if (transform_ == "pytorch_half_pixel") return where(single, 0, centred);
    if (transform_ == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centred;
    if (transform_ == "half_pixel") return centred;
    return where(
        single, (from - 1) * ((resize.cropStart + resize.cropEnd) / 2),
        (from - 1) * resize.cropStart + i * (resize.cropEnd - resize.cropStart) * (from - 1) / (to - 1));
  }

  const Stage& indexTable(const AxisResize& resize, const std::function<Value(const Value&)>& round) {
    return op_.compute(ElementType::Int32, {resize.to}, [&](const Indices& at) {
      return cast(round(coordinate(resize, at[0])), ElementType::Int32);
    });
  }

  Value sample(const Stage& x, const Indices& at, size_t axis, const Value& position) {
    const Expr index = op_.program().index(x.shape[axis]);
    return lookup(position, index, x(replaced(at, axis, index)));
  }

  const Stage& nearest(const Stage& x, const AxisResize& resize) {
    const size_t axis = resize.axis;
    const Shape shape = replaced(x.shape, axis, resize.to);
    const float scale = resize.scale.value_or(0.5);
    const bool repeats = transform_ == "asymmetric"
                             ? rounding_ == "floor"
                             : transform_ == "half_pixel" && rounding_.starts_with("round");
    if (repeats && scale == std::floor(scale)) {
      return op_.compute(x.type, shape, [&](const Indices& at) {
        return x(replaced(at, axis, floorDiv(at[axis], static_cast<int64_t>(scale))));
      });
    }
    const Stage& source = indexTable(resize, [&](const Value& position) {
      if (rounding_ == "round_prefer_floor") return apply(Ceil, position - 0.5);
      if (rounding_ == "round_prefer_ceil") return apply(Floor, position + 0.5);
      return apply(rounding_ == "floor" ? Floor : Ceil, position);
    });
    return op_.compute(x.type, shape,
                       [&](const Indices& at) { return sample(x, at, axis, source({at[axis]})); });
  }

  Value filter(const Value& distance) const {
    if (mode_ == "linear") return apply(Max, 1 - distance, number(real, 0));
    const double a = op_.attributes().real("cubic_coeff_a", -0.75);
    const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    const Value far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
    return where(lessEqual(distance, 1), near, where(less(distance, 2), far, 0));
  }

  const Stage& interpolate(const Stage& x, const AxisResize& resize) {
    const bool antialias = op_.attributes().flag("antialias");
    if (antialias && !resize.scale)
      throw InputError("antialias needs static extents; pin them with --input_shape");
    const double squeeze = antialias && resize.to != 0 ? std::min(resize.scale.value_or(1), 1.0F) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "linear" ? 1 : 2) / squeeze));
    const Shape tableShape{resize.to, 2 * reach};

    const Stage& first = indexTable(resize, [&](const Value& position) {
      return apply(Floor, position) - static_cast<double>(reach - 1);
    });
    const Stage& raw = op_.compute(real, tableShape, [&](const Indices& at) {
      const Value position = cast(first({at[0]}), real) + countAs(real, at[1]);
      Value weight = filter(abs(position - coordinate(resize, at[0])) * squeeze);
      if (!op_.attributes().flag("exclude_outside")) return weight;
      return where(apply(And, lessEqual(0, position), less(position, countAs(real, resize.from))), weight, 0);
    });
    const Stage& total = reduceAxes(op_, real, tableShape, {1}, Add, std::cref(raw));
    const Stage& weights =
        op_.compute(real, tableShape, [&](const Indices& at) { return raw(at) / loadReduced(total, at); });

    const size_t axis = resize.axis;
    return op_.compute(x.type, replaced(x.shape, axis, resize.to), [&](const Indices& at) {
      const Expr tap = op_.program().index(tableShape[1]);
      const Value value = sample(x, at, axis, first({at[axis]}) + countAs(ElementType::Int32, tap));
      return reduce(Add, {tap}, value * cast(weights({at[axis], tap}), value.type()));
    });
  }

  const Stage& extrapolate(const Stage& x, const AxisResize& resize) {
    return op_.compute(x.type, x.shape, [&](const Indices& at) {
      const Value position = coordinate(resize, at[resize.axis]);
      const Value outside = apply(Or, less(position, 0), less(countAs(real, resize.from - 1), position));
      return where(outside, op_.attributes().real("extrapolation_value", 0), x(at));
    });
  }

  OpBuilder& op_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
};

}  // namespace

void registerResize() {
  registerOp("Resize", [](OpBuilder& op) { Resizer(op).build(); });
}

}  // namespace kiln::ops
