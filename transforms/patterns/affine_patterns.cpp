// Folds a per-channel scale and shift into the weights and bias of the matmul or convolution before them.
#include <algorithm>
#include <cmath>

#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

using Numbers = std::vector<double>;

struct Affine {
  Numbers scale;
  Numbers shift;
};

/// Returns the constant's value for each channel of `like`, or nothing if it varies along another axis.
std::optional<Numbers> perChannel(const Tensor* constant, const Tensor* like, size_t axis) {
  const auto& value = constant->facts().value;
  const Expr& channels = like->shape()[axis];
  if (!value || constant->rank() > like->rank()) return std::nullopt;
  if (value->size() == 1) return Numbers(channels.constant(), value->realAt(0));
  const Shape shape = joined(Shape(like->rank() - constant->rank(), 1), constant->shape());
  return shape == replaced(Shape(like->rank(), 1), axis, channels) ? std::optional(value->reals())
                                                                   : std::nullopt;
}

std::optional<Affine> affineOf(const Op& op, size_t operand, size_t axis) {
  const Tensor* x = op.input(operand);
  const auto channels = static_cast<size_t>(x->shape()[axis].constant());
  Affine affine{Numbers(channels, 1), Numbers(channels, 0)};
  if (op.type() == "BatchNormalization") {
    const auto isKnown = [](const Tensor* input) { return input->facts().value.has_value(); };
    if (operand != 0 || axis != 1 || op.attributes().flag("training_mode") ||
        !std::all_of(op.inputs().begin() + 1, op.inputs().end(), isKnown))
      return std::nullopt;
    for (size_t i = 0; i < channels; ++i) {
      const auto parameter = [&](size_t index) { return op.input(index)->facts().value->realAt(i); };
      affine.scale[i] = parameter(1) / std::sqrt(parameter(4) + op.attributes().real("epsilon", 1e-5F));
      affine.shift[i] = parameter(2) - parameter(3) * affine.scale[i];
    }
    return affine;
  }
  const auto numbers = perChannel(op.input(1 - operand), x, axis);
  if (!numbers || (op.type() == "Div" && operand == 1)) return std::nullopt;
  for (size_t i = 0; i < channels; ++i) {
    const double number = (*numbers)[i];
    if (op.type() == "Mul" || op.type() == "Div") affine.scale[i] = op.type() == "Mul" ? number : 1 / number;
    if (op.type() == "Add" || op.type() == "Sub")
      affine.shift[i] = op.type() == "Sub" && operand == 0 ? -number : number;
    if (op.type() == "Sub" && operand == 1) affine.scale[i] = -1;
  }
  return affine;
}

/// Returns the output channel that an element of the weights contributes to.
int64_t channelOf(const Op& layer, const Integers& shape, int64_t size, int64_t element) {
  const int64_t row = element / (size / shape[0]);
  if (layer.type() == "Conv" || layer.attributes().flag("transB")) return row;
  const int64_t group = row / (shape[0] / layer.attributes().integer("group", 1));
  return group * shape[1] + element / (size / shape[0] / shape[1]) % shape[1];
}

/// Returns nothing if the scaled weights would overflow or underflow their type.
std::optional<Array> scaledWeights(const Op& layer, const Numbers& scale) {
  const Array& weights = *layer.input(1)->facts().value;
  const int64_t size = weights.size();
  std::string bytes(weights.bytes().size(), '\0');
  Numbers largest(scale.size());
  for (int64_t i = 0; i < size; ++i) {
    const int64_t channel = channelOf(layer, weights.shape(), size, i);
    const double value = weights.at(i).real() * scale[channel];
    if (!std::isfinite(value)) return std::nullopt;
    largest[channel] = std::max(largest[channel], std::abs(value));
    storeScalar(weights.type(), bytes.data(), i, Scalar::ofReal(value));
  }
  for (const double value : largest) {
    const auto stored = [&](double exact) {
      return narrowScalar(weights.type(), Scalar::ofReal(exact)).real();
    };
    if (std::isinf(stored(value)) || (byteSize(weights.type()) < 4 && value > 0 && stored(value / 1024) == 0))
      return std::nullopt;
  }
  return Array(weights.type(), weights.shape(), Buffer(std::move(bytes)));
}

std::optional<Numbers> biasOf(const Op& layer, size_t channels) {
  if (!layer.input(2)) return Numbers(channels);
  if (layer.type() != "Gemm")
    return layer.input(2)->facts().value ? std::optional(layer.input(2)->facts().value->reals())
                                         : std::nullopt;
  auto bias = perChannel(layer.input(2), layer.output(), 1);
  for (size_t i = 0; bias && i < channels; ++i) (*bias)[i] *= layer.attributes().real("beta", 1);
  return bias;
}

double largestOf(const Numbers& numbers) {
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  return largest;
}

/// Whether merging the shift into the bias changes only the last digits of a result. An epsilon would be lost
/// in the bias, and some models round by adding a large number and then subtracting it.
bool mayMerge(const Numbers& bias, const Numbers& shift, ElementType type) {
  const double first = largestOf(bias);
  const double second = largestOf(shift);
  return first == 0 || second == 0 ||
         (byteSize(type) >= 4 && second > first * 0x1p-12 && std::max(first, second) <= 256);
}

bool foldInto(Match& match, const Op& layer, size_t operand) {
  constexpr size_t mostCopiedBytes = 1 << 20;
  Tensor* weights = layer.input(1);
  const bool isMatMul = layer.type() == "MatMul";
  if (!weights->facts().value || !isReal(weights->type()) || weights->facts().value->size() == 0 ||
      (isMatMul && weights->rank() != 2))
    return false;
  const auto affine = affineOf(match.root(), operand, isMatMul ? layer.output()->rank() - 1 : 1);
  auto bias = affine ? biasOf(layer, affine->scale.size()) : std::nullopt;
  if (!bias) return false;
  const bool scales = std::ranges::any_of(affine->scale, [](double value) { return value != 1; });
  if ((scales || largestOf(*bias) != 0) && feedsRounding(match.root().output())) return false;
  if (match.root().type() != "BatchNormalization" && !mayMerge(*bias, affine->shift, weights->type()))
    return false;

  std::vector<Source> inputs{layer.input(0), weights};
  for (size_t i = 0; i < bias->size(); ++i) {
    (*bias)[i] = (*bias)[i] * affine->scale[i] + affine->shift[i];
    if (!std::isfinite(narrowScalar(weights->type(), Scalar::ofReal((*bias)[i])).real())) return false;
  }
  if (largestOf(*bias) != 0) {
    if (isMatMul) return false;
    inputs.emplace_back(Array::ofReals(weights->type(), {std::ssize(*bias)}, *bias));
  }
  if (scales) {
    if (weights->consumers().size() > 1 && weights->facts().value->bytes().size() > mostCopiedBytes)
      return false;
    const auto scaled = scaledWeights(layer, affine->scale);
    if (!scaled) return false;
    inputs[1] = *scaled;
  }
  Attributes attributes = layer.attributes();
  attributes.erase("beta");
  return match.replace(GraphBuilder(match.graph(), layer.name()).add(layer.type(), inputs, attributes));
}

void defineFolding(const char* name, Strings roots, const Strings& layerTypes) {
  define(name, std::move(roots), [layerTypes](Match& match) {
    for (size_t operand = 0; operand < 2; ++operand) {
      const Tensor* between = match.input(operand);
      const Op* layer = between->producer();
      if (!layer || !hasOneUse(between) || between->shape() != match.root().output()->shape()) continue;
      if (std::ranges::count(layerTypes, layer->type()) > 0 && foldInto(match, *layer, operand)) return true;
    }
    return false;
  });
}

}  // namespace

void registerAffine() {
  defineFolding("fuse_affine_into_conv", {"Add", "Div", "Mul", "Sub"}, {"Conv", "ConvTranspose"});
  defineFolding("fuse_affine_into_gemm", {"Add", "Sub"}, {"Gemm"});
  defineFolding("fuse_bn_into_conv", {"BatchNormalization"}, {"Conv", "ConvTranspose"});
  defineFolding("fuse_bn_into_gemm", {"BatchNormalization"}, {"Gemm"});
  defineFolding("fuse_mul_into_matmul", {"Div", "Mul"}, {"Gemm", "MatMul"});
}

}  // namespace kiln::patterns
