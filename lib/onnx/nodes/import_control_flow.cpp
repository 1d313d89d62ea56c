// Imports nodes that have subgraphs. Captured tensors become explicit inputs, and Scan becomes Loop.
#include <algorithm>
#include <utility>

#include "lib/onnx/nodes/loop_sequence.h"

namespace kiln {
namespace {

/// This limits the iterations of a loop that is unrolled.
constexpr int64_t mostTrips = 4096;

/// Exporters declare the iteration number and the condition either as scalars or as lists of one.
Imported asDeclared(GraphBuilder& builder, Tensor* scalar, const onnx::GraphProto& body, int index) {
  const bool isList =
      index < body.input_size() && body.input(index).type().tensor_type().shape().dim_size() == 1;
  return {isList ? builder.add("Reshape", {scalar, Integers{1}}) : scalar};
}

ImportedList loopArguments(GraphBuilder& builder, Tensor* iteration, const onnx::GraphProto& body) {
  Tensor* holds = builder.graph().addWeight(Array::ofIntegers(ElementType::Bool, {}, {1}));
  return {asDeclared(builder, iteration, body, 0), asDeclared(builder, holds, body, 1)};
}

Tensor* stacked(GraphBuilder& builder, const Tensors& parts) {
  if (parts.empty()) throw InputError("it has nothing to stack, so the shape of its result is unknown");
  return joinAll(builder, parts, 0, true);
}

/// Adds the axes along which an iteration resizes a carried value, and returns whether any were new.
bool findVaryingAxes(const Tensor& before, const Tensor& after, const Graph& body, Integers& axes) {
  const size_t known = axes.size();
  for (const int64_t axis : allAxes(before.rank() == after.rank() ? before.rank() : 0)) {
    if (!body.isLocalSize(before.shape()[axis]) && before.shape()[axis] != after.shape()[axis])
      axes.push_back(axis);
  }
  return axes.size() > known;
}

LoopResults finishLoop(LoopBuilder& loop, Tensor* condition, const LoopResults& values,
                       const Strings& names) {
  Tensors all = values.carried;
  all.insert(all.end(), values.stacked.begin(), values.stacked.end());
  const Tensors& outputs = loop.finish(asScalar(loop, condition), all, names)->outputs();
  const auto firstStacked = outputs.begin() + std::ssize(values.carried);
  return {{outputs.begin(), firstStacked}, {firstStacked, outputs.end()}};
}

/// Whether all that the body does with this input is to append to it.
bool onlyAppends(const onnx::GraphProto& body, int input) {
  if (input >= body.input_size()) return true;
  std::set<std::string> versions{body.input(input).name()};
  for (const onnx::NodeProto& node : body.node()) {
    if (std::ranges::none_of(usedNames(node),
                             [&](const std::string& name) { return versions.contains(name); }))
      continue;
    if ((node.op_type() != "SequenceInsert" && node.op_type() != "Identity") || node.output_size() == 0)
      return false;
    versions.insert(node.output(0));
  }
  return true;
}

int64_t checkedAxis(int64_t axis, const Tensor* tensor) {
  const int64_t positive = positiveAxis(axis, tensor->rank());
  if (positive < 0 || positive >= std::ssize(tensor->shape()))
    throw InputError("axis ", axis, " is out of range for rank ", tensor->rank());
  return positive;
}

}  // namespace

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
  for (const Tensor* input : capture ? graph.inputs() : Tensors()) captured_.emplace(input, nullptr);
  const auto captureAndNote = [&](Tensor* outer) {
    Tensor* inner = capture(outer);
    captured_[inner] = outer;
    return inner;
  };
  for (const std::string& captured : capturedNames(call.node)) {
    const Imported& value = call.scope.values.at(captured);
    scope.values[captured] = capture ? value.mapped(captureAndNote) : value;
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

std::optional<ImportedList> NodeImporter::unrollLoop(const NodeCall& call) {
  GraphBuilder builder(*call.scope.graph, call.node.name());
  const auto known = [](const Imported& value, double fallback) {
    return value.exists() ? scalarValue(value.tensor) : fallback;
  };
  const std::optional<double> trips = known(call.input(0), mostTrips + 1);
  std::optional<double> holds = known(call.input(1), 1);
  if (!trips) return std::nullopt;
  ImportedList carried(call.inputs.begin() + 2, call.inputs.end());
  std::vector<Tensors> stacks(
      std::max<int64_t>(call.body("body").output_size() - 1 - std::ssize(carried), 0));
  for (int64_t trip = 0; holds != 0 && static_cast<double>(trip) < *trips; ++trip) {
    if (!holds || trip == mostTrips) return std::nullopt;
    ImportedList arguments =
        loopArguments(builder, builder.graph().addWeight(wholeNumber(trip)), call.body("body"));
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const ImportedList results = importBody(call, "body", builder.graph(), arguments);
    if (results.empty()) return ImportedList();
    if (results.size() <= carried.size())
      throw InputError("its body must give a condition and every carried value");
    holds = known(results[0], 1);
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(results[1 + carried.size() + i].asTensor());
  }
  for (const Tensors& stack : stacks) carried.push_back({stacked(builder, stack)});
  return carried;
}

// The body is first imported as if no dimension changed, and then again each time that one turns out to.
ImportedList NodeImporter::importLoop(const NodeCall& call) {
  const ImportedList initial(call.inputs.begin() + std::min<int64_t>(2, std::ssize(call.inputs)),
                             call.inputs.end());
  GraphBuilder outer(*call.scope.graph, call.node.name());
  std::map<size_t, std::unique_ptr<LoopSequence>> sequences;
  if (!std::ranges::all_of(initial, [](const Imported& value) { return value.tensor != nullptr; })) {
    if (auto outputs = unrollLoop(call)) return std::move(*outputs);
    for (size_t i = 0; i < initial.size(); ++i) {
      if (initial[i].tensor) continue;
      sequences[i] = onlyAppends(call.body("body"), static_cast<int>(2 + i))
                         ? growingSequence(initial[i])
                         : carriedSequence(outer, initial[i]);
    }
  }
  std::vector<Integers> varyingAxes(initial.size());
  Tensor* trips = asScalar(outer, call.input(0).tensor);
  Tensor* condition = asScalar(outer, call.input(1).tensor);
  while (true) {
    LoopBuilder loop(outer.graph(), call.node.name(), trips, condition);
    ImportedList arguments = loopArguments(loop, loop.iteration(), call.body("body"));
    for (size_t i = 0; i < initial.size(); ++i) {
      arguments.push_back(sequences.contains(i) ? sequences.at(i)->enter(loop)
                                                : Imported{loop.carry(initial[i].tensor, varyingAxes[i])});
    }
    const ImportedList results =
        importBody(call, "body", loop.graph(), arguments, [&](Tensor* outer) { return loop.capture(outer); });
    if (results.empty()) return {};
    if (results.size() <= initial.size())
      throw InputError("its body must give a condition and every carried value");
    LoopResults values{{}, toTensors(results, 1 + initial.size())};
    const size_t stackedCount = values.stacked.size();
    std::vector<size_t> places(initial.size());
    bool settled = true;
    for (size_t i = 0; i < initial.size(); ++i) {
      places[i] = values.carried.size();
      if (sequences.contains(i)) {
        settled = sequences.at(i)->leave(loop, results[1 + i], values) && settled;
        continue;
      }
      values.carried.push_back(results[1 + i].asTensor());
      settled =
          !findVaryingAxes(*arguments[2 + i].tensor, *values.carried.back(), loop.graph(), varyingAxes[i]) &&
          settled;
    }
    if (!settled) continue;
    const LoopResults outputs =
        finishLoop(loop, results[0].asTensor(), values, sequences.empty() ? call.outputNames : Strings());
    ImportedList all;
    for (size_t i = 0; i < initial.size(); ++i)
      all.push_back(sequences.contains(i) ? sequences.at(i)->finish(outer, outputs)
                                          : Imported{outputs.carried[places[i]]});
    for (size_t i = 0; i < stackedCount; ++i) all.push_back({outputs.stacked[i]});
    return all;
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
  Tensor* trips = dimensionOf(outer, operands[stateCount], axisOf(stateCount));
  Tensors sources = operands;
  for (size_t i = stateCount; i < operands.size(); ++i) {
    if (lengthOf(i) == lengthOf(stateCount)) continue;
    Tensor* areEqual = outer.add("Equal", {trips, dimensionOf(outer, operands[i], axisOf(i))});
    const std::string message = concat("the inputs that it scans must have one length, but have ",
                                       lengthOf(stateCount), " and ", lengthOf(i));
    sources[i] = outer.add("Require", {operands[i], areEqual}, {{"message", message}});
  }

  LoopBuilder loop(outer.graph(), call.node.name(), trips, nullptr);
  ImportedList arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (std::cmp_less(i, stateCount)) {
      arguments.push_back({loop.carry(operands[i])});
      continue;
    }
    const bool backwards = entry(call.scope.opset < 9 ? "directions" : "scan_input_directions", i) != 0;
    Tensor* position = backwards ? loop.add("Sub", {wholeNumber(-1), loop.iteration()}) : loop.iteration();
    arguments.push_back({loop.add("Gather", {loop.capture(sources[i]), position}, {{"axis", axisOf(i)}})});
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
      if (input.isSequence() && input.asSequence().size() != length)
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
