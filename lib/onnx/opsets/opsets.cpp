#include "lib/onnx/opsets/opsets.h"

#include <algorithm>
#include <numbers>

#include "kiln/ir/builder.h"
#include "kiln/ir/op_definition.h"

namespace kiln {
namespace {

class Upgrade {
 public:
  Upgrade(Graph& graph, OpSpec spec, int64_t opset)
      : graph_(graph), b_(graph, spec.name), spec_(std::move(spec)), opset_(opset) {}

  Tensors add() {
    if (spec_.type == "Constant") {
      if (spec_.attributes.size() != 1) throw InputError("it must have exactly one attribute");
      return {graph_.addWeight(toArray(spec_.attributes.begin()->second), spec_.outputNames.at(0))};
    }
    if (before(13, "Softmax") || before(13, "LogSoftmax") || before(13, "Hardmax"))
      return addFlattenedSoftmax();
    if (spec_.type == "Gemm" && opset_ >= 29 && data().rank() != 2) return {addFlattenedGemm()};
    if (spec_.type == "HammingWindow") return {addHammingWindow()};
    if (spec_.type == "MeanVarianceNormalization") return {addMeanVarianceNormalisation()};

    if (opset_ < axesBecameInput(spec_.type) || before(13, "Squeeze") || before(13, "Unsqueeze"))
      moveToInput("axes", 1);
    if (before(13, "Split")) moveToInput("split", 1);
    if (before(12, "Dropout")) spec_.attributes.erase("ratio");
    if (spec_.type == "Scatter") spec_.type = "ScatterElements";
    if (before(10, "TopK")) {
      spec_.attributes["k"] = Integers{spec_.attributes.get<int64_t>("k")};
      moveToInput("k", 1);
    }
    if (before(16, "RoiAlign")) spec_.attributes["coordinate_transformation_mode"] = "output_half_pixel";
    if (before(20, "DFT")) {
      spec_.attributes.emplace("axis", 1);
      moveToInput("axis", 2);
    }
    if (const std::string mode = before(20, "GridSample") ? spec_.attributes.text("mode", "") : "";
        mode.starts_with("bi"))
      spec_.attributes["mode"] = mode.substr(2);
    if (before(10, "Slice")) {
      moveToInput("starts", 1);
      moveToInput("ends", 2);
      moveToInput("axes", 3);
    }
    if (before(11, "Clip")) {
      moveToInput("min", 1, data().type());
      moveToInput("max", 2, data().type());
    }
    if (before(11, "Pad")) {
      moveToInput("pads", 1);
      moveToInput("value", 2, data().type());
    }
    // ONNX's shape inference rejects constant axes of int32, though the schema allows them.
    if (spec_.type == "Pad" && optional(3) && optional(3)->type() == ElementType::Int32)
      spec_.inputs[3] = b_.add("Cast", {optional(3)}, toType(ElementType::Int64));
    // PyTorch omits the last axis of a non-complex signal, which runtimes accept and ONNX's checker does not.
    if (spec_.type == "STFT" && data().rank() == 2)
      spec_.inputs[0] = b_.add("Unsqueeze", {&data(), Integers{2}});
    if (spec_.type == "Upsample" || before(11, "Resize")) upgradeScaling();
    if (spec_.type == "Resize") dropEmptyOperands();
    if (before(24, "Attention")) broadcastMaskOverKeys();
    if (before(21, "GroupNormalization")) spreadOverChannels();
    if (before(14, "BatchNormalization")) {
      const bool isSpatial = spec_.attributes.flag("spatial", true);
      spec_.attributes.erase("spatial");
      if (!isSpatial && data().rank() > 2) return {addBatchNormalisationOfEachElement()};
    }
    return graph_.addOp(std::move(spec_))->outputs();
  }

 private:
  bool before(int64_t opset, const char* type) const { return opset_ < opset && spec_.type == type; }

  Tensor& data() const {
    if (!optional(0)) throw InputError("its input 0 is missing");
    return *spec_.inputs[0];
  }

  Tensor* optional(size_t index) const { return index < spec_.inputs.size() ? spec_.inputs[index] : nullptr; }

  void moveToInput(const std::string& name, size_t index, std::optional<ElementType> type = std::nullopt) {
    const auto attribute = spec_.attributes.extract(name);
    if (!attribute) return;
    const Array value = toArray(attribute.mapped());
    spec_.inputs.resize(std::max(spec_.inputs.size(), index + 1));
    spec_.inputs[index] =
        graph_.addWeight(type ? Array::ofReals(*type, value.shape(), value.reals()) : value);
  }

  /// Before opset 13, the softmax operators flattened all axes from `axis` on into one.
  Tensors addFlattenedSoftmax() {
    Tensor* x = &data();
    const int64_t rank = std::ssize(x->shape());
    const int64_t axis = spec_.attributes.integer("axis", 1);
    spec_.attributes["axis"] = int64_t{-1};
    if (axis == -1 || axis == rank - 1) return graph_.addOp(std::move(spec_))->outputs();
    Tensor* rows = graph_.add(spec_.type, {graph_.add("Flatten", {x}, {{"axis", axis}})}, spec_.attributes);
    Tensor* shape = graph_.add("Shape", {x});
    return graph_.addOp({"Reshape", {rows, shape}, {{"allowzero", 1}}, spec_.outputNames, spec_.name})
        ->outputs();
  }

  /// From opset 29 the first operand may have any rank. In the graph it is always a matrix.
  Tensor* addFlattenedGemm() {
    Tensor* x = &data();
    Tensor* weights = optional(1);
    if (x->rank() == 0 || !weights || weights->rank() != 2)
      throw InputError("its first input must have rank at least 1, and its second rank 2");
    if (spec_.attributes.flag("transA") && x->rank() > 1)
      x = b_.add("Transpose", {x}, {{"perm", lastAxesSwapped(x->rank())}});
    spec_.attributes.erase("transA");
    Tensor* columns =
        b_.add("Gather", {b_.add("Shape", {weights}), Integers{spec_.attributes.flag("transB") ? 0 : 1}});
    Tensor* shape = b_.add("Concat", {b_.add("Shape", {x}, {{"end", -1}}), columns}, {{"axis", 0}});
    const auto asRows = [&](Tensor* tensor) { return b_.add("Flatten", {tensor}, {{"axis", -1}}); };
    Tensor* bias = optional(2);
    if (bias && bias->rank() > 1) bias = asRows(b_.add("Expand", {bias, shape}));
    return b_.add("Reshape", {b_.add("Gemm", {asRows(x), weights, bias}, spec_.attributes), shape},
                  {{"allowzero", 1}});
  }

  /// Opset 29 made the coefficients attributes, and gave them other defaults.
  Tensor* addHammingWindow() {
    const Attributes& attributes = spec_.attributes;
    const double alpha = attributes.real("alpha", opset_ < 29 ? 25.0F / 46 : 0.54F);
    const double beta = attributes.real("beta", opset_ < 29 ? 21.0F / 46 : 0.46F);
    const auto asFloat = [&](Tensor* x) { return b_.add("Cast", {x}, toType(ElementType::Float32)); };
    Tensor* period = b_.add("Sub", {asFloat(&data()), attributes.flag("periodic", true) ? 0.0 : 1.0});
    Tensor* angles = b_.add("Mul", {asFloat(b_.add("Range", {0.0, &data(), 1.0})),
                                    b_.add("Div", {2 * std::numbers::pi, period})});
    return b_.add("Cast", {b_.add("Sub", {alpha, b_.add("Mul", {b_.add("Cos", {angles}), beta})})},
                  {{"to", attributes.integer("output_datatype", 1)}});
  }

  /// Opset 29's formula is used at every opset, because E[x^2] - E[x]^2 cancels when the mean is large.
  Tensor* addMeanVarianceNormalisation() {
    const Integers axes = spec_.attributes.integers("axes", {0, 2, 3});
    Tensor* x = b_.add("Cast", {&data()}, toType(arithmeticType(data().type())));
    Tensor* centred = b_.add("Sub", {x, b_.add("ReduceMean", {x, axes})});
    Tensor* deviation = b_.add("Sqrt", {b_.add("ReduceMean", {b_.add("Mul", {centred, centred}), axes})});
    Tensor* divisor = b_.add("Add", {deviation, double{spec_.attributes.real("epsilon", 1e-9F)}});
    return b_.add("Cast", {b_.add("Div", {centred, divisor})}, toType(data().type()));
  }

  /// With spatial=0 every element of a sample has statistics of its own.
  Tensor* addBatchNormalisationOfEachElement() {
    std::vector<Source> inputs{b_.add("Flatten", {&data()})};
    for (size_t i = 1; i < spec_.inputs.size(); ++i)
      inputs.emplace_back(b_.add("Reshape", {optional(i), Integers{-1}}));
    return b_.add("Reshape",
                  {b_.add("BatchNormalization", inputs, spec_.attributes), b_.add("Shape", {&data()})},
                  {{"allowzero", 1}});
  }

  /// From opset 24, a mask of one column is padded, not broadcast, which hides every key but the first.
  void broadcastMaskOverKeys() {
    Tensor* mask = optional(3);
    if (!mask || mask->rank() == 0 || mask->shape().back() != 1) return;
    const auto lengthOf = [&](Tensor* keys) {
      return b_.add("Gather", {b_.add("Shape", {keys}), Integers{-2}});
    };
    Tensor* length = lengthOf(optional(1));
    if (optional(4)) length = b_.add("Add", {length, lengthOf(optional(4))});
    spec_.inputs[3] = b_.add("Expand", {mask, length});
  }

  void upgradeScaling() {
    moveToInput("scales", 1);
    Tensor* scales = optional(1);
    spec_.type = "Resize";
    spec_.inputs = {&data(), nullptr, scales};
    spec_.attributes["coordinate_transformation_mode"] = "asymmetric";
    if (spec_.attributes.text("mode", "nearest") == "bilinear") spec_.attributes["mode"] = "linear";
    if (spec_.attributes.text("mode", "nearest") != "nearest" || !scales) return;
    // These opsets leave rounding open. onnxruntime rounds down when enlarging, and up when shrinking.
    const auto may = [&](bool shrink) {
      const std::optional<Array>& known = scales->facts().value;
      return !known || std::ranges::any_of(known->reals(), [&](double x) { return shrink ? x < 1 : x > 1; });
    };
    const bool shrinks = opset_ == 10 && may(true);
    spec_.attributes["nearest_mode"] = shrinks ? "ceil" : "floor";
    if (!shrinks || !may(false)) return;
    spec_.inputs[0] = b_.add("Resize", {&data(), nullptr, b_.add("Min", {scales, 1.0})}, spec_.attributes);
    spec_.inputs[2] = b_.add("Max", {scales, 1.0});
    spec_.attributes["nearest_mode"] = "floor";
  }

  /// Opset 11 wrote an absent operand as an empty tensor, which later ones refuse.
  void dropEmptyOperands() {
    for (size_t i = 1; i < spec_.inputs.size(); ++i) {
      if (spec_.inputs[i] && product(spec_.inputs[i]->shape()) == 0) spec_.inputs[i] = nullptr;
    }
  }

  /// GroupNormalization-18 had a scale and a bias for each group.
  void spreadOverChannels() {
    const int64_t groups = spec_.attributes.get<int64_t>("num_groups");
    if (data().rank() < 2 || !data().shape()[1].isConstant() || groups < 1) {
      throw InputError("it needs a static number of channels and a positive num_groups");
    }
    Integers groupOfChannel(data().shape()[1].constant());
    for (int64_t i = 0; i < std::ssize(groupOfChannel); ++i)
      groupOfChannel[i] = i * groups / std::ssize(groupOfChannel);
    for (size_t i = 1; i < spec_.inputs.size(); ++i) {
      spec_.inputs[i] =
          graph_.add("Gather", {spec_.inputs[i], graph_.addWeight(Array::ofList(groupOfChannel))});
    }
  }

  Graph& graph_;
  GraphBuilder b_;
  OpSpec spec_;
  int64_t opset_;
};

}  // namespace

Array toArray(const Attribute& attribute) {
  if (const auto* integers = std::get_if<Integers>(&attribute)) return Array::ofList(*integers);
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return wholeNumber(*integer);
  if (const auto* real = std::get_if<float>(&attribute))
    return Array::ofReals(ElementType::Float32, {}, {*real});
  if (const auto* reals = std::get_if<Reals>(&attribute)) {
    return Array::ofReals(ElementType::Float32, {std::ssize(*reals)}, {reals->begin(), reals->end()});
  }
  if (const auto* array = std::get_if<Array>(&attribute)) return *array;
  throw InputError("strings are not supported");
}

int64_t axesBecameInput(const std::string& type) {
  return type == "ReduceSum" ? 13 : type.starts_with("Reduce") ? 18 : 0;
}

bool isImportable(const std::string& type) {
  return type == "Constant" || type == "Scatter" || type == "Upsample" || type == "HammingWindow" ||
         type == "MeanVarianceNormalization" ||
         (isRegisteredOp(type) && type != "Call" && type != "ReadSizes" && type != "Require" &&
          type != "RestoreRank");
}

Tensors addUpgraded(Graph& graph, OpSpec spec, int64_t opset) {
  return Upgrade(graph, std::move(spec), opset).add();
}

}  // namespace kiln
