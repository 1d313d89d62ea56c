// Nodes that hold graphs. What a graph uses from outside becomes an explicit input, and Scan becomes Loop.
#include <algorithm>
#include <utility>

#include "kiln/ir/loop_builder.h"
#include "kiln/onnx/node_importer.h"

namespace kiln {
namespace {

/// Of a loop that is written out.
constexpr int64_t mostTrips = 4096;

Tensors toTensors(const ImportedList& values, size_t first = 0) {
  Tensors tensors;
  for (size_t i = first; i < values.size(); ++i) {
    if (values[i].sequence)
      throw InputError(
          "the length of a sequence must be known when compiling; settle the condition or the trip count "
          "with --bind or --input_shape");
    tensors.push_back(values[i].asTensor());
  }
  return tensors;
}

/// Exporters declare the iteration number and the condition either as scalars or as lists of one.
Imported asDeclared(GraphBuilder& builder, Tensor* scalar, const onnx::GraphProto& body, int index) {
  const bool isList =
      index < body.input_size() && body.input(index).type().tensor_type().shape().dim_size() == 1;
  return {isList ? builder.add("Reshape", {scalar, Integers{1}}) : scalar};
}

/// Runtimes take any tensor of one element as a trip count or a condition, but ONNX's checker wants the ranks
/// inside and outside a body to agree. So the export has only scalars.
Tensor* asScalar(GraphBuilder& builder, Tensor* tensor) {
  return tensor && tensor->rank() > 0 ? builder.add("Reshape", {tensor, Integers{}}) : tensor;
}

ImportedList loopArguments(GraphBuilder& builder, Tensor* iteration, const onnx::GraphProto& body) {
  Tensor* holds = builder.graph().addWeight(Array::ofIntegers(ElementType::Bool, {}, {1}));
  return {asDeclared(builder, iteration, body, 0), asDeclared(builder, holds, body, 1)};
}

Tensor* stacked(GraphBuilder& builder, const Tensors& parts) {
  if (parts.empty()) throw InputError("it has nothing to stack, so the shape of its result is unknown");
  return joinAll(builder, parts, 0, true);
}

int64_t checkedAxis(int64_t axis, const Tensor* tensor) {
  const int64_t positive = positiveAxis(axis, tensor->rank());
  if (positive < 0 || positive >= std::ssize(tensor->shape()))
    throw InputError("axis ", axis, " is out of range for rank ", tensor->rank());
  return positive;
}

}  // namespace

const Strings& NodeImporter::controlOperators() {
  static const Strings types{"If", "Loop", "Scan", "SequenceMap"};
  return types;
}

ImportedList NodeImporter::importControl(const NodeCall& call) {
  const std::string& type = call.node.op_type();
  if (type == "Scan")
    return call.scope.opset < 9 ? importBatchedScan(call) : importScan(call, toTensors(call.inputs));
  return type == "If" ? importIf(call) : type == "Loop" ? importLoop(call) : importSequenceMap(call);
}

/// Without `capture`, the nodes go into the graph that the call is in.
ImportedList NodeImporter::importBody(const NodeCall& call, const char* name, Graph& graph,
                                      const ImportedList& arguments, const Capture& capture) {
  const onnx::GraphProto& proto = call.body(name);
  countExpansion(proto.node_size(), call.scope);
  if (proto.input_size() != std::ssize(arguments) || proto.output_size() == 0) {
    throw InputError("its ", name, " has ", proto.input_size(), " inputs and ", proto.output_size(),
                     " outputs, but is given ", arguments.size(), " inputs");
  }
  Scope scope{&graph,
              call.scope.opset,
              {},
              capture && call.scope.keepsNames,
              call.scope.depth + 1,
              call.scope.callName,
              {},
              call.scope.arguments};
  for (const std::string& captured : capturedNames(call.node)) {
    const Imported& value = call.scope.values.at(captured);
    scope.values[captured] = capture ? value.mapped(capture) : value;
  }
  for (onnx::TensorProto weight : proto.initializer()) {
    scope.values[weight.name()] = {
        graph.addWeight(takeTensor(weight, folder_), scope.keepsNames ? weight.name() : "")};
  }
  for (const onnx::SparseTensorProto& weight : proto.sparse_initializer())
    scope.values[weight.values().name()] = {graph.addWeight(readSparseTensor(weight, folder_))};
  for (int i = 0; i < proto.input_size(); ++i) scope.values[proto.input(i).name()] = arguments[i];
  importNodes(proto.node(), scope, outputNamesOf(proto));
  ImportedList results;
  for (const auto& output : proto.output()) results.push_back(scope.values.at(output.name()));
  return std::ranges::all_of(results, &Imported::exists) ? results : ImportedList();
}

ImportedList NodeImporter::importIf(const NodeCall& call) {
  Graph& outer = *call.scope.graph;
  Tensor* condition = call.input(0).asTensor();
  // The branch that is not taken need not even make sense for these shapes.
  if (const auto known = scalarValue(condition))
    return importBody(call, *known != 0 ? "then_branch" : "else_branch", outer, {});

  GraphBuilder builder(outer, call.node.name());
  if (!isStatic(condition->shape())) condition = asScalar(builder, condition);
  OpSpec spec{"If", {}, {}, call.outputNames, call.node.name()};
  for (const char* name : {"then_branch", "else_branch"}) {
    Graph& branch = outer.getIr().addGraph(outer.getIr().uniqueName(name));
    spec.inputs = {condition};
    const ImportedList results = importBody(call, name, branch, {}, [&](Tensor* tensor) {
      if (tensor->facts().value) return branch.addWeight(*tensor->facts().value);
      spec.inputs.push_back(tensor);
      return branch.addParameter("", *tensor);
    });
    if (results.empty()) return {};
    branch.setOutputs(toTensors(results));
    spec.attributes[name] = &branch;
    spec.outputNames.resize(results.size());
  }
  spec.attributes["captured"] = std::ssize(spec.inputs) - 1;
  return toImported(outer.addOp(std::move(spec))->outputs());
}

ImportedList NodeImporter::unrollLoop(const NodeCall& call) {
  GraphBuilder builder(*call.scope.graph, call.node.name());
  const auto known = [](const Imported& value, double fallback) {
    const auto number = value.exists() ? scalarValue(value.tensor) : fallback;
    if (!number)
      throw InputError(
          "it changes a sequence, so its trip count and its condition must be known when compiling; settle "
          "them with --bind or --input_shape");
    return *number;
  };
  ImportedList carried(call.inputs.begin() + 2, call.inputs.end());
  std::vector<Tensors> stacks(
      std::max<int64_t>(call.body("body").output_size() - 1 - std::ssize(carried), 0));
  bool holds = known(call.input(1), 1) != 0;
  for (int64_t trip = 0; holds && static_cast<double>(trip) < known(call.input(0), mostTrips + 1); ++trip) {
    if (trip == mostTrips)
      throw InputError("it changes a sequence over ", mostTrips, " times; carry a tensor instead");
    ImportedList arguments =
        loopArguments(builder, builder.graph().addWeight(wholeNumber(trip)), call.body("body"));
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const ImportedList results = importBody(call, "body", builder.graph(), arguments);
    if (results.empty()) return {};
    if (results.size() <= carried.size())
      throw InputError("its body must give a condition and every carried value");
    holds = known(results[0], 1) != 0;
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(results[1 + carried.size() + i].asTensor());
  }
  for (const Tensors& stack : stacks) carried.push_back({stacked(builder, stack)});
  return carried;
}

// The body is first imported as if no extent changed, and then again for as long as one turns out to.
ImportedList NodeImporter::importLoop(const NodeCall& call) {
  for (size_t i = 2; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].tensor) return unrollLoop(call);
  }
  const Tensors initial = toTensors(call.inputs, 2);
  std::vector<Integers> varyingAxes(initial.size());
  GraphBuilder outer(*call.scope.graph, call.node.name());
  Tensor* trips = asScalar(outer, call.input(0).tensor);
  Tensor* condition = asScalar(outer, call.input(1).tensor);
  while (true) {
    LoopBuilder loop(outer.graph(), call.node.name(), trips, condition);
    ImportedList arguments = loopArguments(loop, loop.iteration(), call.body("body"));
    for (size_t i = 0; i < initial.size(); ++i) arguments.push_back({loop.carry(initial[i], varyingAxes[i])});
    const ImportedList results =
        importBody(call, "body", loop.graph(), arguments, [&](Tensor* outer) { return loop.capture(outer); });
    if (results.empty()) return {};
    const Tensors values = toTensors(results, 1);
    bool settled = true;
    for (size_t i = 0; i < std::min(initial.size(), values.size()); ++i) {
      const Shape& before = arguments[2 + i].tensor->shape();
      for (size_t axis = 0; axis < before.size() && values[i]->rank() == before.size(); ++axis) {
        if (loop.graph().isLocalSize(before[axis]) || before[axis] == values[i]->shape()[axis]) continue;
        varyingAxes[i].push_back(static_cast<int64_t>(axis));
        settled = false;
      }
    }
    if (settled)
      return toImported(
          loop.finish(asScalar(loop, results[0].asTensor()), values, call.outputNames)->outputs());
  }
}

ImportedList NodeImporter::importScan(const NodeCall& call, const Tensors& operands) {
  GraphBuilder outer(*call.scope.graph, call.node.name());
  const auto scanned = call.attributes.get<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands))
    throw InputError("its num_scan_inputs does not fit its ", operands.size(), " inputs");
  const int64_t stateCount = std::ssize(operands) - scanned;
  const auto entry = [&](const char* name, size_t index) {
    const Integers list = call.attributes.integers(name);
    return index - stateCount < list.size() ? list[index - stateCount] : 0;
  };
  const auto axisOf = [&](size_t index) {
    return checkedAxis(entry("scan_input_axes", index), operands[index]);
  };
  const auto lengthOf = [&](size_t index) { return operands[index]->shape()[axisOf(index)]; };
  for (size_t i = stateCount; i < operands.size(); ++i) {
    if (lengthOf(i) == lengthOf(stateCount)) continue;
    throw InputError("it scans the lengths ", lengthOf(stateCount), " and ", lengthOf(i),
                     " together; give them one name with --input_shape");
  }
  Tensor* trips =
      outer.add("Gather", {outer.add("Shape", {operands[stateCount]}), wholeNumber(axisOf(stateCount))});

  LoopBuilder loop(outer.graph(), call.node.name(), trips, nullptr);
  ImportedList arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (std::cmp_less(i, stateCount)) {
      arguments.push_back({loop.carry(operands[i])});
      continue;
    }
    const bool backwards = entry(call.scope.opset < 9 ? "directions" : "scan_input_directions", i) != 0;
    Tensor* position = backwards ? loop.add("Sub", {wholeNumber(-1), loop.iteration()}) : loop.iteration();
    arguments.push_back({loop.add("Gather", {loop.capture(operands[i]), position}, {{"axis", axisOf(i)}})});
  }
  const ImportedList results =
      importBody(call, "body", loop.graph(), arguments, [&](Tensor* tensor) { return loop.capture(tensor); });
  if (results.empty()) return {};
  Tensors outputs = loop.finish(nullptr, toTensors(results))->outputs();
  for (size_t i = stateCount; i < outputs.size(); ++i) {
    if (entry("scan_output_directions", i) != 0)
      outputs[i] =
          outer.add("Slice", {outputs[i], Integers{-1}, Integers{INT64_MIN}, Integers{0}, Integers{-1}});
    Integers order = allAxes(outputs[i]->rank());
    std::rotate(order.begin(), order.begin() + 1,
                order.begin() + 1 + checkedAxis(entry("scan_output_axes", i), outputs[i]));
    outputs[i] = outer.add("Transpose", {outputs[i]}, {{"perm", order}});
  }
  return toImported(outputs);
}

/// At opset 8 every operand had a leading batch axis.
ImportedList NodeImporter::importBatchedScan(const NodeCall& call) {
  GraphBuilder builder(*call.scope.graph, call.node.name());
  const Tensors operands = toTensors(call.inputs, 1);
  if (call.input(0).exists() || operands.empty() || operands[0]->rank() == 0 ||
      !operands[0]->shape()[0].isConstant() || operands[0]->shape()[0].constant() > mostTrips) {
    throw InputError("at opset 8 it needs a static batch of at most ", mostTrips,
                     " and no sequence_lens; export the model with a later opset");
  }
  std::vector<Tensors> stacks(call.body("body").output_size());
  for (int64_t item = 0; item < operands[0]->shape()[0].constant(); ++item) {
    Tensors slices;
    for (Tensor* operand : operands) slices.push_back(builder.add("Gather", {operand, wholeNumber(item)}));
    const ImportedList results = importScan(call, slices);
    if (results.empty()) return {};
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[i].tensor);
  }
  ImportedList outputs;
  for (const Tensors& stack : stacks) outputs.push_back({stacked(builder, stack)});
  return outputs;
}

ImportedList NodeImporter::importSequenceMap(const NodeCall& call) {
  const size_t length = call.input(0).asSequence().size();
  ImportedList outputs(call.body("body").output_size(), {nullptr, Tensors()});
  for (size_t item = 0; item < length; ++item) {
    ImportedList arguments;
    for (const Imported& input : call.inputs) {
      if (input.sequence && input.sequence->size() != length)
        throw InputError("its sequences differ in length");
      arguments.push_back({input.sequence ? (*input.sequence)[item] : input.asTensor()});
    }
    const ImportedList results = importBody(call, "body", *call.scope.graph, arguments);
    if (results.empty()) return {};
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].sequence->push_back(results[i].asTensor());
  }
  return outputs;
}

}  // namespace kiln
