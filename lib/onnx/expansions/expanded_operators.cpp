#include "lib/onnx/expansions/expanded_operators.h"

#include <algorithm>
#include <ranges>

#include "lib/onnx/expansions/expansion.h"

namespace kiln {
namespace {

OperatorTable listOperators() {
  OperatorTable table;
  const auto add = [&](const std::string& prefix, const std::vector<OperatorTable>& families) {
    for (const OperatorTable& family : families) {
      for (const auto& [type, definition] : family) table.emplace(prefix + type, definition);
    }
  };
  add("com.microsoft.",
      {attentionOperators(), convolutionalOperators(), expertOperators(), indexingOperators(),
       linearAlgebraOperators(), quantisedOperators(), recurrentOperators(), transformerOperators()});
  add("ai.onnx.ml.", {featureOperators(), linearModelOperators(), supportVectorOperators(), treeOperators()});
  add("", {undeclaredOperators(), withdrawnOperators()});
  return table;
}

const OperatorTable& operators() {
  static const OperatorTable table = listOperators();
  return table;
}

void expectKnownInputs(const ExpandedOperator& definition, const OpSpec& spec) {
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    if (spec.inputs[i] &&
        (i >= definition.inputCount || std::ranges::count(definition.refusedInputs, i) > 0)) {
      throw InputError("its input ", i, ", ", quote(spec.inputs[i]->name()),
                       ", is not supported; export the model without it");
    }
  }
}

}  // namespace

Strings expandedOperators() {
  const auto types = operators() | std::views::keys;
  return {types.begin(), types.end()};
}

bool isExpandedOperator(const std::string& type, int64_t opset) {
  const auto found = operators().find(type);
  return found != operators().end() && opset < found->second.standardFrom;
}

void expectKnownAttributes(const std::string& type, const Attributes& attributes) {
  const ExpandedOperator& definition = operators().at(type);
  for (const auto& [name, value] : attributes) {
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
}

Tensors addExpandedOperator(Graph& graph, const OpSpec& spec, const Strings& stateInputs) {
  const ExpandedOperator& definition = operators().at(spec.type);
  expectKnownAttributes(spec.type, spec.attributes);
  expectKnownInputs(definition, spec);
  NodeExpansion expansion(graph, spec);
  expansion.stateInputs = stateInputs;
  return definition.expand(expansion);
}

}  // namespace kiln
