#include "lib/onnx/nodes/node_importer.h"

#include <algorithm>
#include <queue>

#include "kiln/ir/inference.h"
#include "kiln/ir/op_definition.h"
#include "lib/expr/size_names.h"
#include "lib/onnx/expansions/expanded_operators.h"
#include "lib/onnx/nodes/rank_fork.h"
#include "lib/onnx/opsets/opsets.h"
#include "lib/onnx/opsets/schemas.h"

namespace kiln {
namespace {

bool isAmong(const std::string& type, const Strings& types) { return std::ranges::count(types, type) > 0; }

std::string describe(const onnx::NodeProto& node) {
  return describeNode(qualifiedType(node), node.name(), node.output_size() > 0 ? node.output(0) : "");
}

/// A plugin's definition overrides an expansion. A standard operator is expanded at opsets that lack it.
bool expands(const std::string& type, int64_t opset) {
  return isExpandedOperator(type, opset) &&
         (!isRegisteredOp(type) || isStandardOperator(type, canonicalOpset));
}

/// Reads every attribute except graphs and types.
Attributes readAttributes(const onnx::NodeProto& node, const std::string& folder) {
  Attributes attributes;
  for (const auto& attribute : node.attribute()) {
    if (!attribute.has_g() && !attribute.has_tp())
      attributes.emplace(attribute.name(), readAttribute(attribute, folder));
  }
  return attributes;
}

/// Removes the quoted names, so that nodes with the same problem give the same text.
std::string withoutNames(const std::string& text) {
  const Strings parts = split(text, '\'');
  std::string rest;
  for (size_t i = 0; i < parts.size(); i += 2) rest += parts[i];
  return rest;
}

/// Sorts producers before their consumers, and otherwise keeps the given order.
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
    for (const std::string& input : usedNames(nodes[i])) {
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

std::set<std::string> capturedNames(const onnx::NodeProto& node) {
  std::set<std::string> captured;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& graph = attribute.g();
    std::set<std::string> used;
    for (const onnx::NodeProto& inner : graph.node()) used.merge(usedNames(inner));
    for (const auto& output : graph.output()) used.insert(output.name());
    for (const auto& input : graph.input()) used.erase(input.name());
    for (const std::string& name : weightNamesOf(graph)) used.erase(name);
    for (const onnx::NodeProto& inner : graph.node()) {
      for (const std::string& output : inner.output()) used.erase(output);
    }
    captured.merge(used);
  }
  captured.erase("");
  return captured;
}

std::set<std::string> usedNames(const onnx::NodeProto& node) {
  std::set<std::string> used = capturedNames(node);
  used.insert(node.input().begin(), node.input().end());
  used.erase("");
  return used;
}

Strings outputNamesOf(const onnx::GraphProto& graph) {
  Strings names;
  for (const auto& output : graph.output()) names.push_back(output.name());
  return names;
}

Strings weightNamesOf(const onnx::GraphProto& graph) {
  Strings names;
  for (const auto& weight : graph.initializer()) names.push_back(weight.name());
  for (const auto& weight : graph.sparse_initializer()) names.push_back(weight.values().name());
  return names;
}

Imported Imported::mapped(const std::function<Tensor*(Tensor*)>& replace) const {
  Imported result = *this;
  if (tensor) result.tensor = replace(tensor);
  if (result.sequence) std::ranges::transform(*result.sequence, result.sequence->begin(), replace);
  if (result.sliced) result.sliced->data = replace(result.sliced->data);
  if (result.sliced && result.sliced->lengths) result.sliced->lengths = replace(result.sliced->lengths);
  return result;
}

InputError Imported::cannotFollow() {
  return InputError(
      "kiln cannot do this to a sequence whose length is known only at run time; fix the length with --bind "
      "or --input_shape");
}

Tensor* Imported::asTensor() const {
  if (!tensor) throw InputError("it needs a tensor, but is given ", isSequence() ? "a sequence" : "nothing");
  return tensor;
}

const Tensors& Imported::asSequence() const {
  if (sliced || tailOf) throw cannotFollow();
  if (!sequence) throw InputError("it needs a sequence, but is given ", tensor ? "a tensor" : "nothing");
  return *sequence;
}

ImportedList toImported(const Tensors& tensors) {
  ImportedList values;
  for (Tensor* tensor : tensors) values.push_back({tensor});
  return values;
}

Tensors toTensors(const ImportedList& values, size_t first) {
  Tensors tensors;
  for (size_t i = first; i < values.size(); ++i) {
    if (values[i].isSequence()) throw Imported::cannotFollow();
    tensors.push_back(values[i].asTensor());
  }
  return tensors;
}

Tensor* asScalar(GraphBuilder& builder, Tensor* tensor) {
  return tensor && tensor->rank() > 0 ? builder.add("Reshape", {tensor, Integers{}}) : tensor;
}

const Imported& NodeCall::input(size_t index) const {
  static const Imported omitted;
  return index < inputs.size() ? inputs[index] : omitted;
}

const onnx::GraphProto& NodeCall::body(const char* name) const {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) return attribute.g();
  }
  throw InputError("its attribute ", quote(name), " is missing");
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
  const std::string type = qualifiedType(node);
  if (localFunction(node) || isImportable(type) || isExpandedOperator(type, opset) || type == flexAttention ||
      isAmong(type, controlOperators) || isAmong(type, sequenceOperators))
    return true;
  const onnx::OpSchema* schema = linkedSchema(type, opset);
  if (schema && (schema->HasFunction() || schema->HasContextDependentFunction())) return true;
  unsupported_[node.domain() + '.' + node.op_type()].push_back(describe(node));
  return false;
}

/// Checks what it can of a node whose inputs failed to import, so that one error lists its problems too.
void NodeImporter::checkUnreached(const onnx::NodeProto& node, int64_t opset) {
  if (const onnx::FunctionProto* function = localFunction(node)) {
    if (!checkedFunctions_.insert(function).second) return;
    for (const onnx::NodeProto& inner : function->node())
      checkSupported(inner, standardOpset(function->opset_import()).value_or(opset));
    return;
  }
  const std::string type = qualifiedType(node);
  if (expands(type, opset)) {
    expectKnownAttributes(type, readAttributes(node, folder_));
  } else if (isStandardDomain(node.domain())) {
    verifyNode(type, node, opset);
  }
}

void NodeImporter::countExpansion(int nodeCount, const Scope& caller) {
  constexpr int deepest = 64;
  constexpr int64_t mostNodes = 2'000'000;
  expandedNodes_ += nodeCount + 1;
  if (caller.depth == deepest) expandedNodes_ = mostNodes + 1;  // stops every other branch of a recursion too
  if (expandedNodes_ > mostNodes) {
    throw InputError("functions and subgraphs nest more than ", deepest, " deep, or expand to over ",
                     mostNodes, " nodes");
  }
}

ImportedList NodeImporter::expand(const onnx::FunctionProto& function, const NodeCall& call) {
  countExpansion(function.node_size(), call.scope);
  if (std::ssize(call.inputs) > function.input_size() ||
      std::ssize(call.outputNames) > function.output_size()) {
    throw InputError("it has more inputs or outputs than its function");
  }
  Scope body{.graph = call.scope.graph,
             .opset = standardOpset(function.opset_import()).value_or(call.scope.opset),
             .keepsNames = false,
             .depth = call.scope.depth + 1,
             .callName = call.node.name().empty() ? call.node.op_type() : call.node.name()};
  for (const auto& attribute : function.attribute_proto()) body.arguments[attribute.name()] = &attribute;
  for (const auto& attribute : call.node.attribute()) body.arguments[attribute.name()] = &attribute;
  for (int i = 0; i < std::ssize(call.outputNames); ++i)
    body.outputNames[function.output(i)] = call.outputNames[i];

  // An omitted input must look omitted to the nodes inside.
  Nodes nodes = function.node();
  for (int i = 0; i < function.input_size(); ++i) {
    if (call.input(i).exists()) {
      body.values[function.input(i)] = call.input(i);
      continue;
    }
    for (onnx::NodeProto& node : nodes)
      std::ranges::replace(*node.mutable_input(), function.input(i), std::string());
  }
  importNodes(nodes, body, {function.output().begin(), function.output().end()});

  ImportedList outputs;
  for (int i = 0; i < std::ssize(call.outputNames); ++i) {
    if (!body.values.contains(function.output(i)) && !call.node.output(i).empty())
      throw InputError("its function has no output ", i);
    outputs.push_back(body.values[function.output(i)]);
  }
  return outputs;
}

ImportedList NodeImporter::importCall(NodeCall& call) {
  const onnx::NodeProto& node = call.node;
  if (const onnx::FunctionProto* function = localFunction(node)) return expand(*function, call);
  const std::string type = qualifiedType(node);
  const bool isExpanded = expands(type, call.scope.opset);
  if ((isStandardDomain(node.domain()) && !isExpanded) || type == flexAttention)
    verifyNode(type, node, call.scope.opset);
  call.attributes = readAttributes(node, folder_);

  if (type == "If") return importIf(call);
  if (type == "Loop") return importLoop(call);
  if (type == "Scan")
    return call.scope.opset < 9 ? importBatchedScan(call) : importScan(call, toTensors(call.inputs));
  if (type == "SequenceMap") return importSequenceMap(call);
  if (isAmong(type, sequenceOperators)) return importSequenceOperator(call);
  if (type == flexAttention) return importFlexAttention(call);
  if (type == "Identity" && !call.input(0).tensor) return call.inputs;
  OpSpec spec{type, {}, call.attributes, call.outputNames, node.name()};
  for (const Imported& input : call.inputs)
    spec.inputs.push_back(input.exists() ? input.asTensor() : nullptr);
  if (squeezesAll(node, call.scope)) spec.inputs[0] = withoutUnitSizes(call.input(0).asTensor(), call.scope);
  if (isExpanded) return toImported(addExpandedOperator(*call.scope.graph, spec, stateInputs_));
  if (const onnx::OpSchema* schema = linkedSchema(type, call.scope.opset); schema && !isImportable(type))
    return expand(standardFunction(*schema, node, spec.inputs, call.scope.opset), call);
  return toImported(addUpgraded(*call.scope.graph, std::move(spec), call.scope.opset));
}

ImportedList NodeImporter::importNode(const onnx::NodeProto& node, const Scope& scope) {
  if (!checkSupported(node, scope.opset)) return {};
  for (const std::string& name : usedNames(node)) {
    if (!scope.values.contains(name)) throw InputError("nothing produces its input ", quote(name));
    if (scope.values.at(name).exists()) continue;
    checkUnreached(node, scope.opset);
    return {};
  }
  NodeCall call{node, scope, {}, {}};
  for (const std::string& name : node.input())
    call.inputs.push_back(name.empty() ? Imported() : scope.values.at(name));
  for (const std::string& name : node.output()) {
    call.outputNames.push_back(scope.keepsNames                   ? name
                               : scope.outputNames.contains(name) ? scope.outputNames.at(name)
                                                                  : "");
  }
  while (call.outputNames.size() > 1 && node.output(static_cast<int>(call.outputNames.size()) - 1).empty())
    call.outputNames.pop_back();
  if (call.outputNames.empty()) throw InputError("it has no outputs");

  ImportedList outputs = importCall(call);
  if (!outputs.empty() && outputs.size() < call.outputNames.size())
    throw InputError("its output ", outputs.size(), " is not supported");
  for (size_t i = 0; i < std::min(outputs.size(), call.outputNames.size()); ++i) {
    Tensor*& tensor = outputs[i].tensor;
    const std::string& name = call.outputNames[i];
    if (tensor && !name.empty() && tensor->name() != name)
      tensor = scope.graph->addOp({"Identity", {tensor}, {}, {name}})->output();
  }
  return outputs;
}

/// Inside a subgraph or a function, tensors have generated names. This gives them the model's own.
std::string NodeImporter::explain(const Error& error, const onnx::NodeProto& node, const Scope& scope) const {
  const auto* unknown = dynamic_cast<const UnknownOperand*>(&error);
  std::string text = unknown ? howToMakeKnown(unknown->tensor, captured_) : error.what();
  for (const std::string& name : node.input()) {
    const auto found = scope.values.find(name);
    if (found == scope.values.end() || !found->second.tensor) continue;
    const std::string generated = quote(found->second.tensor->name());
    if (const size_t place = text.find(generated); place != std::string::npos)
      text.replace(place, generated.size(), quote(name));
  }
  return text;
}

void NodeImporter::importInto(const onnx::NodeProto& node, Scope& scope, bool mayFork) {
  ImportedList outputs;
  try {
    outputs = importNode(node, scope);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input || (mayFork && dynamic_cast<const RanksDiffer*>(&error))) throw;
    noteProblem(describe(node), explain(error, node, scope),
                dynamic_cast<const InvalidShapes*>(&error) != nullptr);
  }
  outputs.resize(node.output_size());
  for (int i = 0; i < node.output_size(); ++i) {
    if (!node.output(i).empty()) scope.values[node.output(i)] = outputs[i];
  }
}

bool NodeImporter::tryToImport(const onnx::NodeProto& node, Scope& scope, bool mayFork) {
  const size_t problemCount = problems_.size();
  auto unsupported = unsupported_;
  importInto(node, scope, mayFork);
  const auto exists = [&](const std::string& name) { return name.empty() || scope.values.at(name).exists(); };
  const bool worked = problems_.size() == problemCount && std::ranges::all_of(node.output(), exists);
  problems_.resize(problemCount);
  unsupported_ = std::move(unsupported);
  return worked;
}

void NodeImporter::importNodes(const Nodes& nodes, Scope& scope, const Strings& results) {
  const std::vector<const onnx::NodeProto*> order = sortNodes(nodes);
  RankFork fork(*this, scope, order, results, variesRanks_);
  for (const onnx::NodeProto* node : order) {
    onnx::NodeProto instance;
    if (!scope.callName.empty()) node = &(instance = instantiate(*node, scope));
    fork.import(*node);
  }
  fork.finish();
}

void NodeImporter::noteProblem(const std::string& subject, const std::string& problem, bool isOfShapes) {
  problems_.push_back({subject + ": " + withoutLateNames(problem), isOfShapes});
}

void NodeImporter::reportProblems() const {
  constexpr int mostAlike = 5;
  Strings lines;
  for (const auto& [type, nodes] : unsupported_) {
    lines.push_back(concat("unsupported operator: ", nodes[0],
                           nodes.size() > 1 ? concat(", and ", nodes.size() - 1, " more") : ""));
  }
  std::map<std::string, int> counts;
  int64_t hidden = 0;
  for (const Problem& problem : problems_) {
    if (++counts[withoutNames(problem.text)] <= mostAlike) {
      lines.push_back(problem.text);
    } else {
      ++hidden;
    }
  }
  if (hidden > 0) lines.push_back(concat("and ", hidden, " more like these"));
  if (lines.empty()) return;
  const auto isBlocked = [](const auto& entry) { return entry.first.starts_with("com.microsoft.nchwc."); };
  if (std::ranges::any_of(unsupported_, isBlocked)) {
    lines.emplace_back(
        "The layout of com.microsoft.nchwc depends on the processor that optimised the model, which the file "
        "does not record. Convert the original model, or save it with ORT_ENABLE_EXTENDED.");
  }
  if (!std::ranges::all_of(unsupported_, isBlocked))
    lines.emplace_back(
        "Export the model without these operators, or define them in a plugin; --list_operators shows those "
        "that kiln takes.");
  throw InputError("it cannot be converted:\n  ", join(lines, "\n  "));
}

}  // namespace kiln
