#include "lib/onnx/preprocess.h"

#include <algorithm>

#include "kiln/ir/builder.h"
#include "lib/expr/channels.h"
#include "lib/expr/named_sizes.h"

namespace kiln {
namespace {

using Fit = Preprocessing::Fit;

bool hasChannelsLast(const Shape& shape, const Preprocessing& options) {
  if (shape.size() != 3 && shape.size() != 4)
    throw UsageError("it is ", shape, ", which is not a picture or a batch of them");
  const bool fitsFirst = countsChannels(shape[shape.size() - 3]);
  const bool fitsLast = countsChannels(shape.back());
  if (!options.hasChannelsLast && fitsFirst && fitsLast)
    throw UsageError("its channels could be first or last in ", shape, "; add layout: nchw or layout: nhwc");
  const bool isLast = options.hasChannelsLast.value_or(fitsLast);
  if (!(isLast ? fitsLast : fitsFirst))
    throw UsageError(
        "it is ", shape,
        ", which does not have 1, 3 or 4 channels there; pin them with --input_shape, or change the layout");
  return isLast;
}

/// Returns nothing if the model takes any size, and the user has chosen none.
Integers chooseSize(const Shape& declared, const Preprocessing& options) {
  if (options.size.empty() && isStatic(declared)) return evaluate(declared);
  if (options.size.empty() &&
      (options.fit != Fit::Stretch || declared[0].isConstant() || declared[1].isConstant()))
    throw UsageError("its height and width are ", declared, "; choose them, as in size: [480, 640]");
  for (size_t i = 0; i < options.size.size(); ++i) {
    if (declared[i].isConstant() && declared[i] != options.size[i])
      throw UsageError("its height and width are ", declared, ", and not ", options.size, "; leave size out");
  }
  return options.size;
}

/// The height and the width to resize to. Cropping rounds down as torchvision does, and a letterbox rounds to
/// the nearest as Ultralytics does.
Source resizedSize(GraphBuilder& b, Tensor* picture, const Integers& size, const Preprocessing& options) {
  if (options.fit == Fit::Stretch) return size;
  const Integers& box = options.resize.empty() ? size : options.resize;
  if (box[0] < size[0] || box[1] < size[1])
    throw UsageError("resize is ", box, ", which is too small to crop ", size, " from; raise it");
  Tensor* shape = b.add("Shape", {picture});
  Tensor* own = b.add("Gather", {shape, Integers{2, 3}});
  Tensor* other = b.add("Gather", {shape, Integers{3, 2}});
  // Divided by `other`, this is each side's length if the other side fits the box exactly.
  Tensor* scaled = b.add("Mul", {own, Integers{box[1], box[0]}});
  if (options.fit == Fit::Crop) return b.add("Max", {b.add("Div", {scaled, other}), box});
  Tensor* rounded = b.add("Div", {b.add("Add", {scaled, b.add("Div", {other, Integers{2}})}), other});
  return b.add("Max", {b.add("Min", {rounded, box}), Integers{1}});
}

Tensor* fitted(GraphBuilder& b, Tensor* picture, const Integers& size, const Preprocessing& options) {
  const Source resized = resizedSize(b, picture, size, options);
  Attributes attributes{{"mode", options.interpolation}, {"axes", Integers{2, 3}}};
  if (options.interpolation == "nearest") {
    attributes["nearest_mode"] = "round_prefer_ceil";
  } else if (options.antialiases) {
    // With these, Resize has Pillow's filters.
    attributes["antialias"] = int64_t{1};
    attributes["exclude_outside"] = int64_t{1};
    attributes["cubic_coeff_a"] = -0.5F;
  }
  picture = b.add("Resize", {picture, nullptr, nullptr, resized}, attributes);
  if (options.interpolation == "cubic") picture = b.add("Clip", {picture, 0.0, 255.0});
  if (options.fit == Fit::Stretch) return picture;
  // A negative padding crops.
  Tensor* excess = b.add("Sub", {size, resized});
  Tensor* before = b.add("Div", {excess, Integers{2}});
  Tensor* pads = b.add("Concat", {Integers{0, 0}, before, Integers{0, 0}, b.add("Sub", {excess, before})},
                       {{"axis", 0}});
  return b.add("Pad", {picture, pads, options.fill});
}

Tensor* normalised(GraphBuilder& b, Tensor* picture, double scale, const Preprocessing& options) {
  const int64_t channels = picture->shape()[1].constant();
  for (const auto* list : {&options.mean, &options.deviation}) {
    if (list->size() != 1 && std::ssize(*list) != channels)
      throw UsageError("it has ", channels, " channels, so give one number or ", channels, " in place of ",
                       *list);
  }
  std::vector<double> factors;
  std::vector<double> offsets;
  for (int64_t i = 0; i < channels; ++i) {
    const double deviation = options.deviation[i % options.deviation.size()];
    factors.push_back(scale / deviation);
    offsets.push_back(-options.mean[i % options.mean.size()] / deviation);
  }
  const auto perChannel = [&](const std::vector<double>& values) {
    return Array::ofReals(ElementType::Float32, {channels, 1, 1}, values);
  };
  return b.add("Add", {b.add("Mul", {picture, perChannel(factors)}), perChannel(offsets)});
}

}  // namespace

Tensor* addPictureInput(Graph& graph, const std::string& name, ElementType type, const Shape& shape,
                        const Preprocessing& options) {
  const bool isLast = hasChannelsLast(shape, options);
  const Shape batch = sublist(shape, 0, shape.size() - 3);
  const Expr& channels = isLast ? shape.back() : shape[batch.size()];
  const Shape declared =
      isLast ? Shape{shape[batch.size()], shape[batch.size() + 1]} : sublist(shape, batch.size() + 1);
  const Integers size = chooseSize(declared, options);
  const auto anyLength = [&](const char* side) {
    constexpr int64_t typicalSide = 512;
    return withTypicalValue(
        *Expr::size(concat(name.starts_with(lateMark) ? "size" : "", name, side)).asAtom(), typicalSide);
  };
  const Shape sides = size.empty() ? declared : Shape{anyLength("_height"), anyLength("_width")};

  GraphBuilder b(graph, "preprocess " + name);
  Tensor* picture = graph.addInput(name, ElementType::Uint8, joined(joined(batch, sides), {channels}));
  if (batch.empty()) picture = b.add("Unsqueeze", {picture, Integers{0}});
  picture = b.add("Cast", {b.add("Transpose", {picture}, {{"perm", Integers{0, 3, 1, 2}}})},
                  toType(ElementType::Float32));
  if (!size.empty()) picture = fitted(b, picture, size, options);
  if (options.isBgr && channels != 1)
    picture =
        b.add("Gather", {picture, channels == 3 ? Integers{2, 1, 0} : Integers{2, 1, 0, 3}}, {{"axis", 1}});
  picture = normalised(b, picture, options.scale.value_or(isReal(type) ? 1.0 / 255 : 1), options);
  if (isLast) picture = b.add("Transpose", {picture}, {{"perm", Integers{0, 2, 3, 1}}});
  if (batch.empty()) picture = b.add("Squeeze", {picture, Integers{0}});
  if (!isReal(type)) picture = b.add("Round", {picture});
  return type == ElementType::Float32 ? picture : b.add("Cast", {picture}, toType(type));
}

}  // namespace kiln
