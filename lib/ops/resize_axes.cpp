#include "lib/ops/resize_axes.h"

#include <bit>
#include <cmath>

#include "lib/expr/float_sizes.h"

namespace kiln::ops {
namespace {

Expr toFloat(const Expr& count) { return floatOperation("to_float", {count}); }

Expr scaled(const AxisResize& resize) {
  return floatOperation("float_mul", {resize.scaleBits, toFloat(resize.from)});
}

/// Integer arithmetic gives the same length for a scale such as 2, 1.5 or 1/16, and more can be proved from
/// it.
Expr scaledLength(const AxisResize& resize) {
  constexpr int64_t denominator = 1024;
  const float numerator = resize.constantScale().value_or(NAN) * denominator;
  if (!resize.from.isConstant() && numerator == std::floor(numerator)) {
    const auto whole = static_cast<int64_t>(numerator);
    if (whole % (denominator / 8) == 0 || std::has_single_bit(static_cast<uint64_t>(whole)))
      return floorDiv(resize.from * whole, denominator);
  }
  return floatOperation("to_integer", {scaled(resize)});
}

void useScales(OpBuilder& op, std::vector<AxisResize>& resizes) {
  const std::vector<Expr> scales = op.floatBits(2);
  expectCount(scales.size(), resizes.size(), "scales");
  for (size_t i = 0; i < resizes.size(); ++i) {
    AxisResize& resize = resizes[i];
    resize.scaleBits = scales[i];
    const std::optional<float> scale = resize.constantScale();
    const std::string message =
        concat("its scale for axis ", resize.axis, scale ? concat(" is ", *scale, ", but") : "",
               " must be above 0 and at most a million");
    op.require(resize.scaleBits - 1, message);
    op.require(bitsOfFloat(1e6F) - resize.scaleBits, message);
    resize.to = scale == 1 ? resize.from : scaledLength(resize);
  }
}

void keepAspectRatio(const std::string& policy, std::vector<AxisResize>& resizes) {
  Expr scale = resizes[0].scaleBits;
  for (const AxisResize& resize : resizes)
    scale = floatOperation(policy == "not_larger" ? "float_min" : "float_max", {scale, resize.scaleBits});
  for (AxisResize& resize : resizes) {
    resize.scaleBits = scale;
    // Doubling is exact, so this rounds a half upwards where adding 0.5 could round twice.
    const Expr doubled = floatOperation("float_mul", {scaled(resize), bitsOfFloat(2)});
    resize.to = floorDiv(clamp(floatOperation("to_integer", {doubled}), 0, 2 * Expr::largestSize) + 1, 2);
  }
}

void useSizes(OpBuilder& op, std::vector<AxisResize>& resizes) {
  const Shape sizes = op.sizes(3);
  expectCount(sizes.size(), resizes.size(), "sizes");
  for (size_t i = 0; i < resizes.size(); ++i) {
    AxisResize& resize = resizes[i];
    resize.to = sizes[i];
    const Expr ratio = resize.to == resize.from ? 1 : floorDiv(resize.to, resize.from);
    resize.scaleBits = ratio.isConstant() && ratio * resize.from == resize.to
                           ? toFloat(ratio)
                           : floatOperation("float_div", {toFloat(resize.to), toFloat(resize.from)});
  }
  const std::string policy =
      op.attributes().choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch") keepAspectRatio(policy, resizes);
}

/// onnxruntime copies an axis whose scale is 1, and the whole tensor if its shape stays the same. With
/// antialiasing it copies any axis whose length stays the same.
void findChanges(const OpBuilder& op, std::vector<AxisResize>& resizes) {
  Expr anyLength;
  for (const AxisResize& resize : resizes) anyLength = max(anyLength, distance(resize.to, resize.from));
  for (AxisResize& resize : resizes) {
    const float scale = resize.constantScale().value_or(1);
    if (scale < 0.5F || scale >= 2) continue;
    const Expr length = op.attributes().flag("antialias") ? distance(resize.to, resize.from) : anyLength;
    resize.change = clamp(length, 0, min(distance(resize.scaleBits, bitsOfFloat(1)), 1));
  }
}

void readCrops(OpBuilder& op, std::vector<AxisResize>& resizes) {
  const int64_t count = std::ssize(resizes);
  const bool hasRoi = op.hasInput(1);
  if (hasRoi) requireShape(op, 1, {2 * count});
  const auto bound = [&](int64_t index) {
    if (!hasRoi) return number(ElementType::Float32, index < count ? 0 : 1);
    if (op.input(1).data) return number(ElementType::Float32, op.constant(1).realAt(index));
    return cast(op.input(1)({index}), ElementType::Float32);
  };
  for (int64_t i = 0; i < count; ++i) {
    resizes[i].cropStart = bound(i);
    resizes[i].cropEnd = bound(count + i);
  }
}

}  // namespace

std::optional<float> AxisResize::constantScale() const {
  return scaleBits.isConstant() ? std::optional(floatOfBits(scaleBits.constant())) : std::nullopt;
}

std::vector<AxisResize> readAxisResizes(OpBuilder& op, bool crops) {
  const Stage& x = op.input(0, 1);
  const Integers listed = op.attributes().integers("axes");
  std::vector<AxisResize> resizes;
  for (const size_t axis : listed.empty() ? axisRange(0, x.rank()) : toAxes(listed, x.rank()))
    resizes.push_back({axis, x.shape[axis], x.shape[axis], bitsOfFloat(1)});
  if (op.hasInput(3) && product(op.input(3).shape) != 0) {
    useSizes(op, resizes);
  } else {
    useScales(op, resizes);
  }
  findChanges(op, resizes);
  if (crops) readCrops(op, resizes);
  std::erase_if(resizes,
                [](const AxisResize& resize) { return resize.change == 0 && resize.to == resize.from; });
  return resizes;
}

}  // namespace kiln::ops
