// Float16 starts at the layers (operators with weights), and spreads through operators that cannot make a
// value much larger or smaller. Everything else stays in float32, as does whatever is combined with its
// results. That protects squares, sums, masks and epsilons however a model writes them.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "kiln/ir/builder.h"
#include "lib/ops/properties.h"
#include "transforms/precision/retyper.h"
#include "transforms/transforms.h"

namespace kiln {
namespace {

using enum ElementType;
using namespace ops;

/// What is known about the range of a float tensor.
enum class Bound : uint8_t {
  Unbounded,
  Moderate,  ///< A layer may read it as float16.
  Half,      ///< It is float16, or is computed from float16 values.
};

bool isFloat32(const Tensor* tensor) { return tensor && tensor->type() == Float32; }

/// Whether no element exceeds `largest`, and the weight is not so small that float16 makes it subnormal.
bool fitsHalf(const Tensor* weight, double largest = 65504) {
  const Array& data = weight->data();
  double energy = 0;
  for (int64_t i = 0; i < data.size(); ++i) {
    const double value = data.realAt(i);
    if (!(std::abs(value) <= largest)) return false;
    energy += value * value;
  }
  constexpr double smallestNormal = 0x1p-14;
  return energy == 0 || energy >= static_cast<double>(data.size()) * smallestNormal * smallestNormal;
}

/// Finds the operators that compute angles, coordinates and counts, back to and including the nearest layer.
std::unordered_set<const Op*> findExactOps(const std::vector<Op*>& ops) {
  std::unordered_set<const Op*> exact;
  for (const Op* op : ops | std::views::reverse) {
    const bool truncates = op->type() == "Cast" && !isReal(op->output()->type());
    const bool needsAll =
        truncates || hasProperty(*op, AmplifiesErrors) || (exact.contains(op) && weightUsesOf(*op).empty());
    for (size_t index = 0; index < op->inputs().size(); ++index) {
      if (isFloat32(op->input(index)) && (needsAll || (index > 0 && hasProperty(*op, TakesCoordinates))))
        exact.insert(op->input(index)->producer());
    }
  }
  return exact;
}

bool isDelicateOperand(const Op& op, size_t index) {
  if (op.type() == "Div") return index == 1;
  if (op.type() == "Pow") return index == 0 && scalarValue(op.input(1)).value_or(0) < 1;
  return hasProperty(op, NeedsAllDigits);
}

/// Finds the elementwise operators and views that feed an operand which needs all its digits. In float16,
/// Log(1 - Sigmoid(h)) is infinite from h = 8.4 on, although h itself can safely be float16.
std::unordered_set<const Op*> findDelicateOps(const std::vector<Op*>& ops) {
  std::unordered_set<const Op*> found;
  for (const Op* op : ops | std::views::reverse) {
    for (size_t index = 0; index < op->inputs().size(); ++index) {
      const Op* producer = isFloat32(op->input(index)) ? op->input(index)->producer() : nullptr;
      if (!producer || (!found.contains(op) && !isDelicateOperand(*op, index))) continue;
      if (hasProperty(*producer, MovesData) || hasProperty(*producer, KeepsRange) ||
          hasProperty(*producer, Saturates))
        found.insert(producer);
    }
  }
  return found;
}

/// Whether the operator clamps to a constant that float16 would round, as it rounds 0.9999 to 1.
bool hasInexactBound(const Op& op) {
  const auto isInexact = [](const Tensor* input) {
    return isFloat32(input) && input->isWeight() &&
           input->data().converted(Float16).reals() != input->data().reals();
  };
  return hasProperty(op, Clamps) && std::ranges::any_of(op.inputs(), isInexact);
}

/// Whether the operator makes a weight that float16 can hold, whatever its codes are.
bool dequantisesToHalves(const Op& op) {
  constexpr double largestScale = 65504.0 / 448;
  return op.type() == "DequantizeLinear" && op.input(0)->isWeight() && op.input(1)->isWeight() &&
         byteSize(op.input(0)->type()) == 1 && op.input(0)->type() != Float8e5m2 &&
         op.input(0)->type() != Float8e5m2fnuz && fitsHalf(op.input(1), largestScale);
}

/// Whether no row of the tensor sums to more than 1. Exporters put zeros in the rows that a mask hides whole.
bool isProbabilities(const Tensor* tensor) {
  const Op* source = tensor->producer();
  if (source && source->type() == "Where")
    return isFilledWith(source->input(1), 0) && isProbabilities(source->input(2));
  return source && source->type() == "Softmax" &&
         positiveAxis(source->attributes().integer("axis", -1), tensor->rank()) + 1 ==
             std::ssize(tensor->shape());
}

/// Whether it is the second matmul of attention, whose results are weighted averages of its right operand.
bool averagesValues(const Op& op) {
  return op.type() == "MatMul" && isProbabilities(op.input(0)) && !op.input(1)->isWeight();
}

/// Whether it is the product in a gated feed-forward block, such as SwiGLU.
bool isGating(const Op& op) {
  const auto isGate = [](const Tensor* input) {
    return input->producer() && (input->producer()->type() == "Swish" || input->producer()->type() == "Gelu");
  };
  return op.type() == "Mul" && std::ranges::any_of(op.inputs(), isGate);
}

class Float16Conversion {
 public:
  Float16Conversion(Graph& graph, bool includesQuantisedLayers)
      : includesQuantisedLayers_(includesQuantisedLayers),
        retyper_(graph),
        ops_(graph.ops()),
        exact_(findExactOps(ops_)) {
    exact_.merge(findDelicateOps(ops_));
  }

  void run() {
    for (Op* op : ops_) {
      if (hasProperty(*op, ReadsOnlyShape)) continue;
      WeightUses uses = weightUsesOf(*op);
      if (uses.empty() && includesQuantisedLayers_) uses = quantisedWeightUsesOf(*op);
      const bool mayConvert = !op->keepsPrecision() && !exact_.contains(op) && !hasInexactBound(*op);
      const Bound range = uses.empty() ? rangeOfResult(*op) : rangeOfLayer(*op, uses);
      const bool needsFloat32 =
          hasProperty(*op, Normalises) || hasProperty(*op, Averages) || averagesValues(*op);
      const bool isHalf = mayConvert && range == Bound::Half && !needsFloat32;
      if (mayConvert) roundCache(op);
      const auto isFromHalf = [&](const Tensor* input) { return rangeOf(input) == Bound::Half; };
      if (mayConvert && isGating(*op) && std::ranges::all_of(op->inputs(), isFromHalf))
        gated_.insert(op->output());
      for (size_t index = 0; index < op->inputs().size(); ++index) {
        const bool isData = index == 0 || !hasProperty(*op, MovesData);
        if (isFloat32(op->input(index))) retyper_.feed(op, index, isHalf && isData ? Float16 : Float32);
      }
      if (!isHalf && mayConvert && !uses.empty()) roundGatedOperands(op);
      if (!isHalf && !op->keepsPrecision()) storeWeightsInHalf(op, weightUsesOf(*op));
      for (const Tensor* output : op->outputs()) {
        if (isHalf && isFloat32(output)) retyper_.setType(output, Float16);
        ranges_[output] = mayConvert ? range : std::min(range, Bound::Moderate);
      }
    }
    retyper_.finish();
  }

 private:
  Bound rangeOf(const Tensor* tensor) const {
    return ranges_.contains(tensor) ? ranges_.at(tensor) : Bound::Moderate;
  }

  /// A decoder's cache is an input, so it stays float32. But if only float16 values are appended to it,
  /// --state can store it in float16.
  void roundCache(Op* op) {
    if (hasProperty(*op, MovesData) && caches_.contains(op->input(0))) caches_.insert(op->output());
    if (op->type() != "Concat" || op->inputs().size() != 2 || !op->input(0)->isInput() ||
        !isFloat32(op->input(1)) || rangeOf(op->input(1)) != Bound::Half)
      return;
    round(op, 1);
    caches_.insert(op->output());
  }

  /// The projection after a gate is where large models overflow float16, so its result stays float32. Its
  /// operands fit, and rounding them lets a GPU multiply them as float16.
  void roundGatedOperands(Op* op) {
    if (op->type() != "MatMul" || !isFloat32(op->output()) || !gated_.contains(op->input(0))) return;
    const Tensor* weight = op->input(1);
    if (weight->isWeight() ? !fitsHalf(weight) : rangeOf(weight) == Bound::Unbounded) return;
    round(op, 0);
    round(op, 1);
  }

  void round(Op* op, size_t index) {
    retyper_.feed(op, index, Float16);
    retyper_.feed(op, index, Float32);
  }

  Bound rangeOfLayer(const Op& op, const WeightUses& uses) const {
    if (!hasProperty(op, Float16Layer)) return Bound::Unbounded;
    // A matmul with an inner dimension of 1 is just a scaling, such as of positions by frequencies.
    if (op.type() == "MatMul" && op.input(uses[0].input)->shape()[uses[0].depthAxis] == 1)
      return Bound::Unbounded;
    const auto suits = [&](const Tensor* input) {
      if (!isFloat32(input)) return true;
      if (!input->isWeight()) return rangeOf(input) != Bound::Unbounded;
      return fitsHalf(input) || (input->rank() < 2 && isNegligible(input));
    };
    return isFloat32(op.output()) && std::ranges::all_of(op.inputs(), suits) ? Bound::Half : Bound::Unbounded;
  }

  /// Whether a bias is so close to zero that losing its digits does not matter.
  static bool isNegligible(const Tensor* bias) {
    return std::ranges::all_of(bias->data().reals(), [](double value) { return std::abs(value) < 0x1p-14; });
  }

  /// A large offset, such as a mask, would swamp the other operand, and a large factor would overflow it.
  static bool isModerateConstant(const Op& op, const Tensor* weight) {
    constexpr double largestFactor = 64;
    if (op.type() == "Clip" || op.type() == "Concat") return fitsHalf(weight);
    const auto isTiny = [](double value) { return std::abs(value) < 1 / largestFactor; };
    return fitsHalf(weight, largestFactor) &&
           (op.type() != "Div" || std::ranges::none_of(weight->data().reals(), isTiny));
  }

  static bool isSafeScaling(const Op& op) {
    const auto isLimited = [](const Tensor* factor) {
      return factor->isWeight() || (factor->producer() && hasProperty(*factor->producer(), Saturates));
    };
    if (op.type() == "Div") return op.input(1)->isWeight();
    return op.type() != "Mul" || std::ranges::any_of(op.inputs(), isLimited);
  }

  Bound rangeOfResult(const Op& op) const {
    if (op.type() == "Cast" && byteSize(op.input(0)->type()) == 1) return Bound::Moderate;
    if (!isFloat32(op.output()) || op.inputs().empty()) return Bound::Unbounded;
    if (averagesValues(op)) return caches_.contains(op.input(1)) ? Bound::Half : rangeOf(op.input(1));
    if (includesQuantisedLayers_ && dequantisesToHalves(op)) return Bound::Moderate;
    if (hasProperty(op, Normalises) || hasProperty(op, Saturates))
      return std::max(rangeOf(op.input(0)), Bound::Moderate);
    if (hasProperty(op, MovesData) || hasProperty(op, Averages)) {
      return op.input(0)->isWeight() && !fitsHalf(op.input(0)) ? Bound::Unbounded : rangeOf(op.input(0));
    }
    if (!hasProperty(op, KeepsRange) || !isSafeScaling(op)) return Bound::Unbounded;
    std::optional<Bound> least;
    for (const Tensor* input : op.inputs()) {
      if (!isFloat32(input)) continue;
      if (input->isWeight() && !isModerateConstant(op, input)) return Bound::Unbounded;
      if (!input->isWeight()) least = std::min(least.value_or(Bound::Half), rangeOf(input));
    }
    return least.value_or(Bound::Moderate);
  }

  /// A layer that computes in float32 can still store its weights in float16, unless they are a few
  /// frequencies or a lookup table that must be exact.
  void storeWeightsInHalf(Op* op, const WeightUses& uses) {
    constexpr int64_t shallow = 4;
    for (const WeightUse& use : uses) {
      const Tensor* weight = op->input(use.input);
      const bool isShallow = weight->data().size() <= shallow * weight->data().shape()[use.channelAxis];
      if (isFloat32(weight) && !isShallow && op->type() != "Gather" && fitsHalf(weight))
        retyper_.feedStoredAs(op, use.input, Float16);
    }
  }

  bool includesQuantisedLayers_;
  Retyper retyper_;
  std::vector<Op*> ops_;
  std::unordered_set<const Op*> exact_;
  std::unordered_set<const Tensor*> gated_;
  std::unordered_set<const Tensor*> caches_;  ///< This includes their views.
  std::unordered_map<const Tensor*, Bound> ranges_;
};

}  // namespace

void convertToFloat16(Graph& graph, bool includesQuantisedLayers) {
  Float16Conversion(graph, includesQuantisedLayers).run();
}

}  // namespace kiln
