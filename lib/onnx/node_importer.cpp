#include "kiln/onnx/node_importer.h"

#include <algorithm>
#include <queue>

#include <onnx/defs/schema.h>

#include "kiln/onnx/opsets.h"

namespace kiln {
namespace {

std::string describe(const onnx::NodeProto& node) {
  const std::string type =
      isStandardDomain(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type();
  return describeNode(type, node.name(), node.output_size() > 0 ? node.output(0) : "");
}

const onnx::OpSchema* findSchema(const onnx::NodeProto& node, int64_t opset) {
  if (!isStandardDomain(node.domain())) return nullptr;
  return onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset), "");
}

/// Producers first, and otherwise in the order given.
std::vector<const onnx::NodeProto*> sortNodes(const Nodes& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].output()) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }
  std::vector<int> waitingFor(nodes.size());
  std::vector<std::vector<int>> consumers(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& input : nodes[i].input()) {
      const auto producer = producers.find(input);
      if (producer == producers.end()) continue;
      consumers[producer->second].push_back(i);
      ++waitingFor[i];
    }
    if (waitingFor[i] == 0) ready.push(i);
  }
  std::vector<const onnx::NodeProto*> order;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (const int consumer : consumers[next]) {
      if (--waitingFor[consumer] == 0) ready.push(consumer);
    }
  }
  for (int i = 0; i < nodes.size(); ++i) {
    if (waitingFor[i] > 0)
      throw InputError("the graph has a cycle, on which the ", describe(nodes[i]), " depends");
  }
  return order;
}

/// A node of a function's body, with the call's attributes in place of references to them.
onnx::NodeProto instantiate(const onnx::NodeProto& original, const Scope& scope) {
  onnx::NodeProto node = original;
  node.set_name(concat(scope.callName, '/', node.name().empty() ? node.op_type() : node.name()));
  node.clear_attribute();
  for (const onnx::AttributeProto& attribute : original.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      *node.add_attribute() = attribute;
    } else if (const auto found = scope.arguments.find(attribute.ref_attr_name());
               found != scope.arguments.end()) {
      onnx::AttributeProto& argument = *node.add_attribute() = *found->second;
      argument.set_name(attribute.name());
    }
  }
  return node;
}

void verifyAgainstSchema(const onnx::OpSchema& schema, const onnx::NodeProto& node) {
  // Exporters kept writing Upsample and GroupNormalization-18 after they were withdrawn.
  if (schema.Deprecated()) return;
  try {
    schema.Verify(node);
  } catch (const std::exception& error) {
    throw InputError(error.what());
  }
}

/// The standard's own definition of an operator in terms of others. Some depend on the types of the inputs.
onnx::FunctionProto standardFunction(const onnx::OpSchema& schema, const onnx::NodeProto& node,
                                     const Tensors& inputs, int64_t opset) {
  onnx::FunctionProto function;
  if (schema.HasContextDependentFunction()) {
    std::vector<onnx::TypeProto> types(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      auto& type = *types[i].mutable_tensor_type();
      type.set_elem_type(static_cast<int32_t>(inputs[i]->type()));
      auto& shape = *type.mutable_shape();
      for (const Expr& extent : inputs[i]->shape()) {
        auto& dimension = *shape.add_dim();
        if (extent.isConstant()) dimension.set_dim_value(extent.constant());
      }
    }
    try {
      if (!schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), function,
                                                static_cast<int>(opset))) {
        function.Clear();
      }
    } catch (const std::exception& error) {
      throw InputError(error.what());
    }
  } else if (const auto* body = schema.GetFunction(static_cast<int>(opset))) {
    function = *body;
  }
  if (function.node_size() == 0) throw InputError("it is not supported with these inputs at opset ", opset);
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) *function.add_attribute_proto() = attribute.default_value;
  }
  return function;
}

}  // namespace

std::optional<int64_t> standardOpset(const OpsetImports& imports) {
  for (const auto& entry : imports) {
    if (isStandardDomain(entry.domain())) return entry.version();
  }
  return std::nullopt;
}

const onnx::FunctionProto* NodeImporter::localFunction(const onnx::NodeProto& node) const {
  for (const onnx::FunctionProto& function : model_.functions()) {
    if (function.name() == node.op_type() && function.domain() == node.domain() &&
        function.overload() == node.overload()) {
      return &function;
    }
  }
  return nullptr;
}

bool NodeImporter::checkSupported(const onnx::NodeProto& node, int64_t opset) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) checkSupported(inner, opset);
  }
  if (localFunction(node) || (isStandardDomain(node.domain()) && isImportable(node.op_type()))) return true;
  const onnx::OpSchema* schema = findSchema(node, opset);
  if (schema && (schema->HasFunction() || schema->HasContextDependentFunction())) return true;
  unsupported_[node.domain() + '.' + node.op_type()].push_back(describe(node));
  return false;
}

Tensors NodeImporter::expand(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const OpSpec& spec, const Scope& caller) {
  constexpr int deepest = 64;
  constexpr int64_t mostNodes = 2'000'000;
  expandedNodes_ += function.node_size() + 1;
  if (caller.depth == deepest) expandedNodes_ = mostNodes + 1;  // stops every other branch of a recursion too
  if (expandedNodes_ > mostNodes) {
    throw InputError("functions call each other more than ", deepest, " deep, or expand to over ", mostNodes,
                     " nodes");
  }
  if (std::ssize(spec.inputs) > function.input_size() ||
      std::ssize(spec.outputNames) > function.output_size()) {
    throw InputError("it has more inputs or outputs than its function");
  }
  Scope body{.opset = standardOpset(function.opset_import()).value_or(caller.opset),
             .depth = caller.depth + 1,
             .callName = call.name().empty() ? call.op_type() : call.name()};
  for (const auto& attribute : function.attribute_proto()) body.arguments[attribute.name()] = &attribute;
  for (const auto& attribute : call.attribute()) body.arguments[attribute.name()] = &attribute;
  for (int i = 0; i < std::ssize(spec.outputNames); ++i)
    body.outputNames[function.output(i)] = spec.outputNames[i];

  // An omitted input must look omitted to the nodes inside.
  Nodes nodes = function.node();
  for (int i = 0; i < function.input_size(); ++i) {
    if (i < std::ssize(spec.inputs) && spec.inputs[i]) {
      body.tensors[function.input(i)] = spec.inputs[i];
      continue;
    }
    for (onnx::NodeProto& node : nodes)
      std::ranges::replace(*node.mutable_input(), function.input(i), std::string());
  }
  importNodes(nodes, body);

  Tensors outputs;
  for (int i = 0; i < std::ssize(spec.outputNames); ++i) {
    const auto found = body.tensors.find(function.output(i));
    const std::string& name = spec.outputNames[i];
    if (found == body.tensors.end() && !call.output(i).empty())
      throw InputError("its function has no output ", i);
    Tensor* output = found == body.tensors.end() ? nullptr : found->second;
    if (output && !name.empty() && output->name() != name)
      output = graph_.addOp({"Identity", {output}, {}, {name}})->output();
    outputs.push_back(output);
  }
  return outputs;
}

Tensors NodeImporter::importNode(const onnx::NodeProto& node, const Scope& scope) {
  if (!checkSupported(node, scope.opset)) return {};
  OpSpec spec{node.op_type(), {}, {}, {}, node.name()};
  for (const std::string& name : node.input()) {
    const auto found = scope.tensors.find(name);
    if (!name.empty() && found == scope.tensors.end())
      throw InputError("nothing produces its input ", quote(name));
    if (!name.empty() && !found->second) return {};
    spec.inputs.push_back(name.empty() ? nullptr : found->second);
  }
  for (const std::string& name : node.output()) {
    const auto outer = scope.outputNames.find(name);
    spec.outputNames.push_back(scope.depth == 0                   ? name
                               : outer == scope.outputNames.end() ? ""
                                                                  : outer->second);
  }
  while (spec.outputNames.size() > 1 && node.output(static_cast<int>(spec.outputNames.size()) - 1).empty()) {
    spec.outputNames.pop_back();
  }
  if (spec.outputNames.empty()) throw InputError("it has no outputs");

  if (const onnx::FunctionProto* function = localFunction(node)) return expand(*function, node, spec, scope);
  const onnx::OpSchema* schema = findSchema(node, scope.opset);
  if (!schema) throw InputError("opset ", scope.opset, " has no such operator");
  verifyAgainstSchema(*schema, node);
  if (!isImportable(node.op_type()))
    return expand(standardFunction(*schema, node, spec.inputs, scope.opset), node, spec, scope);
  for (const auto& attribute : node.attribute())
    spec.attributes.emplace(attribute.name(), readAttribute(attribute, folder_));
  return addUpgraded(graph_, std::move(spec), scope.opset);
}

void NodeImporter::importNodes(const Nodes& nodes, Scope& scope) {
  for (const onnx::NodeProto* node : sortNodes(nodes)) {
    onnx::NodeProto instance;
    if (scope.depth > 0) node = &(instance = instantiate(*node, scope));
    Tensors outputs;
    try {
      outputs = importNode(*node, scope);
    } catch (const InputError& error) {
      noteProblem(describe(*node), error.what());
    }
    outputs.resize(node->output_size());
    for (int i = 0; i < node->output_size(); ++i) {
      if (!node->output(i).empty()) scope.tensors[node->output(i)] = outputs[i];
    }
  }
}

void NodeImporter::noteProblem(const std::string& subject, const std::string& problem) {
  problems_.push_back(subject + ": " + problem);
}

void NodeImporter::reportProblems() const {
  constexpr size_t mostShown = 20;
  Strings lines;
  for (const auto& [type, nodes] : unsupported_) {
    lines.push_back(concat("unsupported operator: ", nodes[0],
                           nodes.size() > 1 ? concat(", and ", nodes.size() - 1, " more") : ""));
  }
  for (size_t i = 0; i < std::min(problems_.size(), mostShown); ++i) lines.push_back(problems_[i]);
  if (problems_.size() > mostShown)
    lines.push_back(concat("and ", problems_.size() - mostShown, " more problems"));
  if (lines.empty()) return;
  if (!unsupported_.empty())
    lines.emplace_back(
        "Export the model without these operators; docs/operators.md lists those that kiln takes.");
  throw InputError("it cannot be converted:\n  ", join(lines, "\n  "));
}

}  // namespace kiln
