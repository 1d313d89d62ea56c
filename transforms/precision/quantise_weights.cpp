// Replaces each weight of a layer with a DequantizeLinear of a low-precision one. Operators do not change.
#include <algorithm>
#include <cmath>
#include <span>

#include "kiln/ir/builder.h"
#include "lib/ops/properties.h"
#include "transforms/precision/precision.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

using enum ElementType;

struct Quantised {
  Array codes;
  Array scales;
  std::optional<Array> zeroPoints;
  Attributes attributes;
};

/// Views a tensor as [outer, size, inner] around one axis.
struct Around {
  int64_t outer = 1;
  int64_t size;
  int64_t inner = 1;

  Around(const Integers& shape, size_t axis) : size(shape[axis]) {
    for (size_t i = 0; i < shape.size(); ++i) (i < axis ? outer : inner) *= i == axis ? 1 : shape[i];
  }
};

/// Rounds the scale to `type`, and keeps it above 0.
double usableScale(double scale, ElementType type) {
  const double least = type == Float16 ? 0x1p-24 : 0x1p-126;
  return narrowScalar(type, Scalar::ofReal(std::max(scale, least))).real();
}

/// Quantises symmetrically, with a scale for each channel.
Quantised perChannel(const Array& weight, size_t axis, ElementType type) {
  const double largestCode = type == Int8 ? 127 : 448;
  const Around layout(weight.shape(), axis);
  const auto channelOf = [&](int64_t index) { return index / layout.inner % layout.size; };
  std::vector<double> scales(layout.size);
  for (int64_t i = 0; i < weight.size(); ++i)
    scales[channelOf(i)] = std::max(scales[channelOf(i)], std::abs(weight.realAt(i)));
  for (double& scale : scales) scale = usableScale(scale / largestCode, weight.type());

  std::string codes(weight.size(), '\0');
  for (int64_t i = 0; i < weight.size(); ++i) {
    const double steps = std::clamp(weight.realAt(i) / scales[channelOf(i)], -largestCode, largestCode);
    storeScalar(type, codes.data(), i,
                type == Int8 ? Scalar::ofInteger(std::lrint(steps)) : Scalar::ofReal(steps));
  }
  return {{type, weight.shape(), Buffer(std::move(codes))},
          Array::ofReals(weight.type(), {layout.size}, scales),
          std::nullopt,
          {{"axis", static_cast<int64_t>(axis)}}};
}

/// The sixteen levels of one block.
struct Levels {
  double scale;
  int64_t zero;

  int64_t codeOf(double value) const { return std::clamp<int64_t>(std::lrint(value / scale) + zero, 0, 15); }
};

/// Clipping the extremes a little makes the steps finer for the other values. This picks the range with the
/// least squared error, and then the scale that fits its codes best.
Levels chooseLevels(std::span<const double> values, ElementType scaleType) {
  const double low = std::min(std::ranges::min(values), 0.0);
  const double high = std::max(std::ranges::max(values), 0.0);
  Levels best{1, 0};
  double mostExplained = -1;
  for (const double share : {1.0, 0.95, 0.9, 0.85, 1.05}) {
    Levels levels{usableScale((high - low) * share / 15, Float32),
                  high == low ? 0 : std::lrint(-15 * low / (high - low))};
    double overlap = 0;
    double energy = 0;
    for (const double value : values) {
      const auto steps = static_cast<double>(levels.codeOf(value) - levels.zero);
      overlap += steps * value;
      energy += steps * steps;
    }
    const double explained = energy > 0 ? overlap * overlap / energy : 0;
    if (explained <= mostExplained) continue;
    mostExplained = explained;
    best = {usableScale(energy > 0 ? overlap / energy : 1, scaleType), levels.zero};
  }
  return best;
}

Quantised inBlocks(const Array& weight, size_t axis, int64_t blockSize) {
  const Around layout(weight.shape(), axis);
  Integers blockShape = weight.shape();
  const int64_t blocks = blockShape[axis] = (layout.size + blockSize - 1) / blockSize;
  std::string codes(weight.size(), '\0');
  std::vector<double> scales;
  Integers zeroPoints;
  std::vector<double> values;
  for (int64_t row = 0; row < layout.outer * blocks; ++row) {
    const int64_t start = row % blocks * blockSize;
    values.resize(std::min(blockSize, layout.size - start));
    for (int64_t inner = 0; inner < layout.inner; ++inner) {
      const int64_t first = (row / blocks * layout.size + start) * layout.inner + inner;
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = weight.realAt(first + i * layout.inner);
      const Levels levels = chooseLevels(values, weight.type());
      for (int64_t i = 0; i < std::ssize(values); ++i)
        codes[first + i * layout.inner] = static_cast<char>(levels.codeOf(values[i]));
      scales.push_back(levels.scale);
      zeroPoints.push_back(levels.zero);
    }
  }
  return {{Uint4, weight.shape(), Buffer(std::move(codes))},
          Array::ofReals(weight.type(), blockShape, scales),
          Array::ofIntegers(Uint4, blockShape, zeroPoints),
          {{"axis", static_cast<int64_t>(axis)}, {"block_size", blockSize}}};
}

/// A small weight saves less than its scales cost, and no scale suits the huge values in a table of masks.
bool isWorthQuantising(const Array& weight, const ops::WeightUse& use) {
  constexpr int64_t fewestElements = 256;
  constexpr int64_t fewestInChannel = 8;
  constexpr double largest = 1e4;
  if (weight.type() == Float64 ||
      weight.size() < std::max(fewestElements, fewestInChannel * weight.shape()[use.channelAxis]))
    return false;
  for (int64_t i = 0; i < weight.size(); ++i) {
    if (!(std::abs(weight.realAt(i)) < largest)) return false;
  }
  return true;
}

Quantised quantise(const Array& weight, const ops::WeightUse& use, const PrecisionOptions& options) {
  // The scale of a shorter block would take as much room as 4 bits save.
  constexpr int64_t shortestBlock = 16;
  if (options.format == Precision::Int4Weight && weight.shape()[use.depthAxis] >= shortestBlock)
    return inBlocks(weight, use.depthAxis, options.blockSize);
  return perChannel(weight, use.channelAxis, options.format == Precision::Float8Weight ? Float8e4m3fn : Int8);
}

}  // namespace

void quantiseWeights(Graph& graph, const PrecisionOptions& options) {
  std::map<std::tuple<const Tensor*, size_t, size_t>, Tensor*> done;
  for (Op* op : graph.ops()) {
    if (op->keepsPrecision()) continue;
    for (const ops::WeightUse& use : ops::weightUsesOf(*op)) {
      const Tensor* weight = op->input(use.input);
      Tensor*& result = done[{weight, use.channelAxis, use.depthAxis}];
      if (!result && isWorthQuantising(weight->data(), use)) {
        const auto [codes, scales, zeroPoints, attributes] = quantise(weight->data(), use, options);
        weight->data().bytes().evict();
        const auto add = [&](const Array& data, const char* role) {
          return graph.addWeight(data, graph.getIr().uniqueName(concat(weight->name(), '_', role)));
        };
        const Tensors inputs{add(codes, "quantized"), add(scales, "scale"),
                             zeroPoints ? add(*zeroPoints, "zero_point") : nullptr};
        result = graph.add("DequantizeLinear", inputs, attributes);
      }
      if (result) graph.setInput(op, use.input, result);
    }
  }
}

}  // namespace kiln
