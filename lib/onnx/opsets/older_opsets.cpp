#include "lib/onnx/opsets/older_opsets.h"

#include <algorithm>

#include "kiln/ir/builder.h"
#include "lib/onnx/opsets/opsets.h"
#include "lib/onnx/opsets/schemas.h"

namespace kiln {
namespace {

/// Before opset 13, the softmax operators flatten all axes from `axis` on into one.
Tensor* withAxisLast(GraphBuilder& builder, Op& op) {
  Integers order = allAxes(op.input(0)->rank());
  const int64_t axis = positiveAxis(op.attributes().integer("axis", -1), order.size());
  if (axis == order.back()) {
    op.graph().setAttribute(&op, "axis", axis);
    return nullptr;
  }
  std::swap(order[axis], order.back());
  Tensor* moved = builder.add("Transpose", {op.input(0)}, {{"perm", order}});
  return builder.add("Transpose", {builder.add(op.type(), {moved}, {{"axis", -1}})}, {{"perm", order}});
}

/// Returns null if the operator needs no expansion.
Tensor* spellOut(Op& op, int64_t opset) {
  GraphBuilder builder(op.graph(), op.name());
  const std::string& type = op.type();
  const Attributes& attributes = op.attributes();
  if (opset < 13 && (type == "Softmax" || type == "LogSoftmax" || type == "Hardmax"))
    return withAxisLast(builder, op);
  if (opset < 12 && (type == "GreaterOrEqual" || type == "LessOrEqual")) {
    Tensor* strictly = builder.add(type == "LessOrEqual" ? "Less" : "Greater", {op.input(0), op.input(1)});
    return builder.add("Or", {strictly, builder.add("Equal", {op.input(0), op.input(1)})});
  }
  if (opset < 15 && type == "Shape" && (attributes.contains("start") || attributes.contains("end"))) {
    return builder.add("Slice",
                       {builder.add("Shape", {op.input(0)}), Integers{attributes.integer("start", 0)},
                        Integers{attributes.integer("end", INT64_MAX)}});
  }
  if (opset < 29 && (type == "GatherND" || type == "ScatterND") &&
      op.input(1)->type() == ElementType::Int32) {
    Tensor* indices = builder.add("Cast", {op.input(1)}, toType(ElementType::Int64));
    return builder.add(type, {op.input(0), indices, op.input(2)}, attributes);
  }
  // Opset 28 withdrew their integer forms.
  if (opset >= 28 && type.starts_with("ReduceLogSum") && !isReal(op.output()->type())) {
    Tensor* floats = builder.add("Cast", {op.input(0)}, toType(ElementType::Float32));
    return builder.add("Cast", {builder.add(type, {floats, op.input(1)}, attributes)},
                       toType(op.output()->type()));
  }
  return nullptr;
}

/// Before opset 18, a Split with no sizes must be even.
void giveSizes(Op& split) {
  const int64_t axis = positiveAxis(split.attributes().integer("axis", 0), split.input(0)->rank());
  Shape sizes;
  for (const Tensor* part : split.outputs()) sizes.push_back(part->shape()[axis]);
  if (split.input(1) || !isStatic(sizes) || sizes.front() == sizes.back()) return;
  GraphBuilder builder(split.graph(), split.name());
  const Op* sized = builder.addOp("Split", {split.input(0), evaluate(sizes)}, {{"axis", axis}}, sizes.size());
  split.graph().replaceOp(&split, sized->outputs());
}

bool changesNothing(const OpSpec& spec, const std::string& name, const Attribute& value) {
  if (name == "dilations")
    return std::ranges::all_of(spec.attributes.integers(name), [](int64_t step) { return step == 1; });
  // allowzero has no effect if no target dimension is 0. A dynamic one is assumed not to be.
  if (name == "allowzero" &&
      std::ranges::count(spec.inputs[1]->facts().elements.value_or(Shape{0}), Expr(0)) == 0)
    return true;
  if (name == "allowzero" && std::ranges::count(integerValues(spec.inputs[1]).value_or(Integers{0}), 0) == 0)
    return true;
  const std::optional<Attribute> fallback = defaultAttribute(spec.type, name);
  return fallback && toString(*fallback) == toString(value);
}

/// Earlier opsets than this accept the node, but lack its attribute values or give them another meaning.
int64_t firstOpsetForMeaningOf(const Op& op) {
  const std::string& type = op.type();
  const auto says = [&](const char* name, const char* value) {
    return op.attributes().text(name, "") == value;
  };
  if (type.starts_with("Scatter") && says("reduction", "mean")) return 29;
  if (type == "Mod" && isReal(op.output()->type()) && !op.attributes().flag("fmod")) return 28;
  if (type == "GroupNormalization") return 21;
  if (type == "GridSample" && op.input(0)->rank() != 4) return 20;
  if (type == "Pad" && says("mode", "wrap")) return 19;
  if (type == "Resize" && says("coordinate_transformation_mode", "half_pixel_symmetric")) return 19;
  if (type.starts_with("Scatter") && (says("reduction", "max") || says("reduction", "min"))) return 18;
  if (type == "RoiAlign" && !says("coordinate_transformation_mode", "output_half_pixel")) return 16;
  return 0;
}

void expectTypes(const Tensors& tensors, const std::vector<onnx::OpSchema::FormalParameter>& parameters,
                 std::map<std::string, ElementType>& bound) {
  for (size_t i = 0; i < tensors.size() && !parameters.empty(); ++i) {
    if (!tensors[i]) continue;
    const auto& parameter = parameters[std::min(i, parameters.size() - 1)];
    const ElementType type = tensors[i]->type();
    const std::string name = concat("tensor(", lowerCase(onnxName(type)), ')');
    const bool isTaken =
        std::ranges::any_of(parameter.GetTypes(), [&](const auto* taken) { return *taken == name; });
    if (!isTaken ||
        (parameter.GetIsHomogeneous() && bound.emplace(parameter.GetTypeStr(), type).first->second != type))
      throw InputError("its ", quote(parameter.GetName()), " cannot be ", type);
  }
}

}  // namespace

void spellOutForOpset(Ir& ir) {
  for (Graph* graph : ir.getAllGraphs()) {
    for (Op* op : graph->ops()) {
      if (op->type() == "Split" && ir.exportOpset() < 18) {
        giveSizes(*op);
      } else if (Tensor* result = spellOut(*op, ir.exportOpset())) {
        graph->replaceOp(op, {result});
      }
    }
  }
  ir.verify();
}

// Before opset 22, ONNX's shape inference counts a last window that starts in the padding; runtimes do not.
bool isMisreadAt(const Op& op, int64_t opset) {
  const Attributes& attributes = op.attributes();
  if (opset >= 22 || !attributes.flag("ceil_mode")) return false;
  const Integers kernel = attributes.integers("kernel_shape");
  const auto entry = [&](const char* name, size_t index, int64_t fallback) {
    const Integers values = attributes.integers(name);
    return index < values.size() ? values[index] : fallback;
  };
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const Expr reach = (op.output()->shape()[2 + axis] - 1) * entry("strides", axis, 1) +
                       (kernel[axis] - 1) * entry("dilations", axis, 1) + 1;
    const Expr padded =
        op.input(0)->shape()[2 + axis] + entry("pads", axis, 0) + entry("pads", kernel.size() + axis, 0);
    if (padded.isConstant() && provablyLess(reach, padded)) return true;
  }
  return false;
}

int64_t firstOpsetForTypesOf(const Op& op) {
  if (op.type() != "DequantizeLinear" && op.type() != "QuantizeLinear") return 0;
  const ElementType codes = op.type() == "QuantizeLinear" ? op.output()->type() : op.input(0)->type();
  if (bitSize(codes) == 6) return 28;
  if (bitSize(codes) == 2) return 25;
  if (codes == ElementType::Float4e2m1) return 23;
  if (bitSize(codes) == 4 || codes == ElementType::Int16 || codes == ElementType::Uint16) return 21;
  if (isReal(codes) || op.input(1)->type() != ElementType::Float32) return 19;
  return product(op.input(1)->shape()) == 1 ? 0 : 13;
}

void downgrade(OpSpec& spec, int64_t opset) {
  const Tensor* second = spec.inputs.size() > 1 ? spec.inputs[1] : nullptr;
  const std::optional<Integers> list = spec.type == "Split" || spec.type == "Squeeze" ||
                                               spec.type == "Unsqueeze" || axesBecameInput(spec.type) > 0
                                           ? integerValues(second)
                                           : std::nullopt;
  if (opset < 13 && list && axesBecameInput(spec.type) == 0) {
    spec.attributes[spec.type == "Split" ? "split" : "axes"] = *list;
    spec.inputs.pop_back();
  }
  if (spec.type == "Split" && opset < 18) spec.attributes.erase("num_outputs");
  if (opset < axesBecameInput(spec.type) &&
      (!spec.attributes.flag("noop_with_empty_axes") || (list && !list->empty()))) {
    spec.attributes.erase("noop_with_empty_axes");
    if (list) {
      if (!list->empty()) spec.attributes["axes"] = *list;
      spec.inputs.pop_back();
    }
  }
  if (spec.type == "RoiAlign" && opset < 16 &&
      spec.attributes.text("coordinate_transformation_mode", "") == "output_half_pixel") {
    spec.attributes.erase("coordinate_transformation_mode");
  }
  if (spec.type == "GridSample" && opset < 20 && spec.attributes.text("mode", "linear") != "nearest")
    spec.attributes["mode"] = "bi" + spec.attributes.text("mode", "linear");
  // ONNX's shape inference has another default than its schema.
  if (spec.type == "STFT") spec.attributes.emplace("onesided", 1);
  if (spec.type == "DFT" && opset < 20) {
    spec.attributes["axis"] =
        integerValues(spec.inputs.size() > 2 ? spec.inputs[2] : nullptr).value_or(Integers{-2})[0];
    spec.inputs.resize(second ? 2 : 1);
  }
  if (spec.type == "Split" && !second && opset >= 18)
    spec.attributes["num_outputs"] = std::ssize(spec.outputNames);
}

void dropLaterDefaults(OpSpec& spec, int64_t opset) {
  if (!isStandardOperator(spec.type, opset)) return;
  std::erase_if(spec.attributes, [&](const auto& entry) {
    return !takesAttribute(spec.type, opset, entry.first) && changesNothing(spec, entry.first, entry.second);
  });
}

void expectSameMeaning(const Op& op, const OpSpec& spec, int64_t opset) {
  if (opset < firstOpsetForMeaningOf(op)) throw InputError("it has a different meaning at that opset");
  if (!isLinkedSchemaCurrent(spec.type, opset)) return;
  const onnx::OpSchema& schema = *linkedSchema(spec.type, opset);
  std::map<std::string, ElementType> bound;
  expectTypes(spec.inputs, schema.inputs(), bound);
  expectTypes(op.outputs(), schema.outputs(), bound);
}

}  // namespace kiln
