#include "kiln/onnx/microsoft.h"

#include <algorithm>
#include <ranges>

#include "kiln/onnx/expansion.h"

namespace kiln {
namespace {

Tensor* inverseRootMeanSquare(NodeExpansion& b, Tensor* x, const Integers& axes, double epsilon) {
  Tensor* meanSquare = b.add("ReduceMean", {b.add("Mul", {x, x}), axes});
  return b.add("Reciprocal", {b.add("Sqrt", {b.add("Add", {meanSquare, epsilon})})});
}

/// The statistics of a norm are float32, whatever its input is.
Tensor* asFloat(NodeExpansion& b, Tensor* x) { return b.add("Cast", {x}, toType(ElementType::Float32)); }

Tensors simplifiedNorm(NodeExpansion& b) {
  Tensor* x = b.input(0);
  Tensor* normed = b.add("RMSNormalization", {x, b.input(1)}, b.attributes);
  if (b.outputCount() == 1) return {normed};
  const Integers axes = axesFrom(b.attributes.integer("axis", -1), x->rank());
  return {normed, inverseRootMeanSquare(b, asFloat(b, x), axes, b.attributes.real("epsilon", 1e-5F))};
}

Tensors skipNorm(NodeExpansion& b, bool isSimplified) {
  Tensor* sum = b.plus(b.plus(b.input(0), b.input(1)), b.optional(isSimplified ? 3 : 4));
  const float epsilon = b.attributes.real("epsilon", 1e-12F);
  const Attributes attributes{{"epsilon", epsilon}};
  Tensor* normed = isSimplified ? b.add("RMSNormalization", {sum, b.input(2)}, attributes)
                                : b.add("LayerNormalization", {sum, b.input(2), b.optional(3)}, attributes);
  Tensor* centred = asFloat(b, sum);
  Tensor* mean = b.add("ReduceMean", {centred, Integers{-1}});
  if (isSimplified) {
    mean = b.add("ConstantOfShape", {b.add("Shape", {mean})});
  } else {
    centred = b.add("Sub", {centred, mean});
  }
  return {normed, mean, inverseRootMeanSquare(b, centred, {-1}, epsilon), sum};
}

Tensors embedLayerNorm(NodeExpansion& b) {
  Tensor* ids = b.input(0, 2);
  Tensor* sum = b.plus(b.add("Gather", {b.input(2), ids}),
                       b.add("Gather", {b.input(3), b.optional(8) ? b.input(8) : b.upTo(b.extent(ids, 1))}));
  if (b.optional(1)) sum = b.plus(sum, b.add("Gather", {b.input(4), b.input(1)}));
  Tensor* mask = b.optional(7)
                     ? b.add("Cast", {b.add("Equal", {b.input(7), 1.0})}, toType(ElementType::Int32))
                     : b.add("Mul", {ids, 0.0});
  return {b.add("LayerNormalization", {sum, b.input(5), b.input(6)},
                {{"epsilon", b.attributes.real("epsilon", 1e-12F)}}),
          b.add("ReduceSum", {mask, Integers{1}}, {{"keepdims", 0}}), sum};
}

Tensors fusedMatMul(NodeExpansion& b) {
  const auto operand = [&](size_t index, const std::string& side) {
    Tensor* x = b.input(index);
    if (x->rank() < 2) return x;
    Integers order = allAxes(x->rank());
    if (b.attributes.flag("transBatch" + side))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (b.attributes.flag("trans" + side)) std::swap(order[order.size() - 2], order.back());
    return std::ranges::is_sorted(order) ? x : b.permuted(x, order);
  };
  return {b.add(
      "Mul", {b.add("MatMul", {operand(0, "A"), operand(1, "B")}), double{b.attributes.real("alpha", 1)}})};
}

Expander gelu(const char* approximate) {
  return [=](NodeExpansion& b) {
    return Tensors{b.add("Gelu", {b.plus(b.input(0), b.optional(1))}, {{"approximate", approximate}})};
  };
}

Tensors quickGelu(NodeExpansion& b) {
  return {b.add("Swish", {b.input(0)}, {{"alpha", b.attributes.real("alpha", 1.702F)}})};
}

MicrosoftOperators listOperators() {
  MicrosoftOperators inDomain{
      {"BiasGelu", {gelu("none"), 2}},
      // mask_index_type is only for onnxruntime's shape inference.
      {"EmbedLayerNormalization", {embedLayerNorm, 9, {"epsilon", "mask_index_type"}}},
      {"FastGelu", {gelu("tanh"), 2}},
      {"FusedMatMul", {fusedMatMul, 2, {"alpha", "transA", "transB", "transBatchA", "transBatchB"}}},
      {"Gelu", {gelu("none"), 1}},
      {"QuickGelu", {quickGelu, 1, {"alpha"}}},
      {"SkipLayerNormalization", {[](NodeExpansion& b) { return skipNorm(b, false); }, 5, {"epsilon"}}},
      {"SkipSimplifiedLayerNormalization",
       {[](NodeExpansion& b) { return skipNorm(b, true); }, 4, {"epsilon"}}},
  };
  inDomain.merge(attentionOperators());
  inDomain.merge(quantisedOperators());
  MicrosoftOperators table{
      {"SimplifiedLayerNormalization", {simplifiedNorm, 2, {"axis", "epsilon", "stash_type"}}}};
  for (const auto& [type, definition] : inDomain) table.emplace("com.microsoft." + type, definition);
  return table;
}

const MicrosoftOperators& operators() {
  static const MicrosoftOperators table = listOperators();
  return table;
}

void expectUnderstood(const MicrosoftOperator& definition, const OpSpec& spec) {
  for (const auto& [name, value] : spec.attributes) {
    if (std::ranges::count(definition.attributes, name) > 0) continue;
    const auto only = definition.defaultsOnly.find(name);
    if (only == definition.defaultsOnly.end())
      throw InputError("its attribute ", quote(name),
                       " is not one that kiln knows; export the model without it");
    if (toString(value) != toString(only->second)) {
      throw InputError("its attribute ", quote(name), " is ", toString(value), ", and kiln takes only ",
                       toString(only->second), "; export the model without it");
    }
  }
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    if (spec.inputs[i] &&
        (i >= definition.inputCount || std::ranges::count(definition.refusedInputs, i) > 0)) {
      throw InputError("its input ", i, ", ", quote(spec.inputs[i]->name()),
                       ", is not supported; export the model without it");
    }
  }
}

}  // namespace

Strings microsoftOperators() {
  const auto types = operators() | std::views::keys;
  return {types.begin(), types.end()};
}

bool isMicrosoftOperator(const std::string& type) { return operators().contains(type); }

Tensors addMicrosoftOperator(Graph& graph, const OpSpec& spec) {
  const MicrosoftOperator& definition = operators().at(spec.type);
  expectUnderstood(definition, spec);
  NodeExpansion expansion(graph, spec);
  return definition.expand(expansion);
}

}  // namespace kiln
