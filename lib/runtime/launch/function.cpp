#include "lib/runtime/launch/function.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

Value hostValue(const kiln_argument& argument, const Signature& signature, size_t position) {
  const Shape& declared = signature[position].shape;
  Value value{elementTypeOfCode(argument.type), argument.rank == 0 && isStatic(declared)
                                                    ? evaluate(declared)
                                                    : shapeFrom(argument.rank, argument.shape)};
  value.checkAs(signature, position);
  checkData([&] { return signature.describe(position); }, argument.data, argument.bytes,
            countBytes(value.type, value.shape));
  if (argument.bytes > 0) value.data.assign(static_cast<const char*>(argument.data), argument.bytes);
  return value;
}

int depthAbove(const Function& callee) {
  if (callee.depth == deepestCall)
    throw InputError("graphs may call each other at most ", deepestCall, " deep");
  return callee.depth + 1;
}

}  // namespace

std::vector<Operand> Function::arrange(
    std::span<const kiln_argument> arguments,
    const std::function<const Value&(const kiln_ndarray&)>& valueOf) const {
  const std::vector<std::optional<size_t>> sources = arrangeByName(signature, arguments);
  std::vector<Operand> operands(sources.size());
  for (size_t position = 0; position < sources.size(); ++position) {
    if (!sources[position]) continue;
    const kiln_argument& argument = arguments[*sources[position]];
    if (argument.graph_parameter) {
      operands[position].variable = argument.graph_parameter;
    } else if (argument.ndarray) {
      const Value& value = operands[position].value.emplace(valueOf(*argument.ndarray));
      if (value.device != device.get())
        throw UsageError(signature.describe(position), " is on another device");
      value.checkAs(signature, position);
    } else if (argument.type == 0) {
      throw UsageError(signature.describe(position), " has neither an ndarray nor a value's type");
    } else {
      operands[position].value = hostValue(argument, signature, position);
    }
  }
  return operands;
}

FunctionPointer Function::withCall(const FunctionPointer& callee, std::vector<Operand> operands,
                                   int64_t repeat) const {
  if (signature.kind != FunctionKind::Graph || module)
    throw UsageError(quote(signature.name), " is not a graph from kiln_graph_create");
  if (callee->device != device) throw UsageError("it is on another device than the graph");
  Function graph = *this;
  for (size_t position = 0; position < operands.size(); ++position) {
    if (const auto& name = operands[position].variable)
      graph.signature.passOn(*name, callee->signature, position);
  }
  graph.depth = std::max(depth, depthAbove(*callee));
  graph.calls.push_back(std::make_shared<const Call>(Call{callee, std::move(operands), repeat}));
  return std::make_shared<const Function>(std::move(graph));
}

Library::Library(const std::shared_ptr<const Device>& device, const Bundle& bundle)
    : module(std::make_shared<const Module>(device, bundle)) {
  Entries blobs;
  for (const auto& [name, bytes] : bundle.blobs) blobs.emplace_back(name, bytes.view());
  std::map<std::string, std::string> properties = bundle.properties;
  properties["target"] = bundle.target;
  sections.emplace_back(bundle.metadata.begin(), bundle.metadata.end());
  sections.push_back(std::move(blobs));
  sections.emplace_back(properties.begin(), properties.end());
  for (const Field& field : bundle.fields) {
    const Place place =
        module->storage(field.storage).part(field.offset, countBytes(field.type, field.shape));
    fields.push_back({field.type, field.shape, "", place, device.get(), module, field.name, field.refusal});
  }
  const auto add = [&](Function function) {
    functions.push_back(std::make_shared<const Function>(std::move(function)));
  };
  for (const Plan& plan : module->plans()) add({device, plan.signature(), module, &plan});
  for (const Kernel& kernel : module->kernels()) add({device, kernel.signature, module, nullptr, &kernel});
  for (const ComputeGraph& graph : bundle.graphs) {
    Function linked{device, graph.signature, module, nullptr, nullptr, graph.locals};
    try {
      linked.calls = link(graph.calls, linked);
    } catch (const Error& error) {
      throw InputError("the bundle is damaged (the graph ", quote(graph.signature.name), ": ", error.what(),
                       ')');
    }
    add(std::move(linked));
  }
}

Calls Library::link(const std::vector<GraphCall>& calls, Function& graph) const {
  Calls linked;
  for (const GraphCall& source : calls) {
    const auto pointer =
        std::make_shared<Call>(Call{.repeat = source.repeat, .body = link(source.body, graph)});
    linked.push_back(pointer);
    Call& call = *pointer;
    if (source.callee.empty()) continue;
    call.callee = function(source.callee);
    graph.depth = std::max(graph.depth, depthAbove(*call.callee));
    const Signature& signature = call.callee->signature;
    if (source.operands.size() != signature.size())
      throw InputError("a call has the wrong number of operands");
    for (const auto& [kind, text] : source.operands) {
      const Parameter& parameter = signature[call.operands.size()];
      Operand& operand = call.operands.emplace_back();
      if (kind == CallOperand::Kind::Variable) operand.variable = text;
      if (kind == CallOperand::Kind::Field) operand.value = field(text);
      if (kind != CallOperand::Kind::Constant) continue;
      operand.value = Value{parameter.type, evaluate(parameter.shape), text};
      checkData([] { return "a constant"; }, text.data(), text.size(),
                countBytes(parameter.type, operand.value->shape));
    }
  }
  return linked;
}

const FunctionPointer& Library::function(const std::string& name) const {
  std::vector<std::string> names;
  for (const FunctionPointer& candidate : functions) names.push_back(candidate->signature.name);
  for (const std::string& spelling : {name, canonicalName(name)}) {
    if (const auto found = std::ranges::find(names, spelling); found != names.end())
      return functions[found - names.begin()];
  }
  throw UsageError("the module has no model, kernel or graph ", quote(name), ". ", suggestName(name, names));
}

const Value& Library::field(const std::string& name) const {
  std::vector<std::string> names;
  for (const Value& candidate : fields) {
    if (candidate.name == name) return candidate;
    names.push_back(candidate.name);
  }
  throw UsageError("the module has no field ", quote(name), ". ", suggestName(name, names));
}

}  // namespace kiln::runtime
