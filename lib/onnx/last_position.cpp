#include "lib/onnx/last_position.h"

#include <algorithm>

#include "lib/onnx/nodes/node_importer.h"

namespace kiln {
namespace {

/// The If that gives the output and nothing else reads, or null.
onnx::NodeProto* branchingBehind(onnx::GraphProto& graph, const std::string& name) {
  onnx::NodeProto* found = nullptr;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (usedNames(node).contains(name)) return nullptr;
    if (node.op_type() == "If" && std::ranges::count(node.output(), name) > 0) found = &node;
  }
  return found;
}

void keepLastPosition(onnx::GraphProto& graph, onnx::ValueInfoProto& output) {
  const std::string name = output.name();
  if (output.type().has_tensor_type()) output.mutable_type()->mutable_tensor_type()->clear_shape();
  // Nothing is fused across an If, so each of its branches picks the position itself.
  if (onnx::NodeProto* branching = branchingBehind(graph, name)) {
    const auto place = std::ranges::find(branching->output(), name) - branching->output().begin();
    for (onnx::AttributeProto& branch : *branching->mutable_attribute()) {
      if (place < branch.g().output_size())
        keepLastPosition(*branch.mutable_g(), *branch.mutable_g()->mutable_output(static_cast<int>(place)));
    }
    return;
  }
  const auto addNode = [&](const char* type, const char* suffix, const char* attribute) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(type);
    node.set_name("--last_position");
    node.add_output(name + suffix);
    node.add_attribute()->set_name(attribute);
    return &node;
  };
  onnx::AttributeProto& last = *addNode("Constant", "/last_index", "value")->mutable_attribute(0);
  last.set_type(onnx::AttributeProto::TENSOR);
  last.mutable_t()->set_data_type(onnx::TensorProto::INT64);
  last.mutable_t()->add_dims(1);
  last.mutable_t()->add_int64_data(-1);
  onnx::NodeProto& gather = *addNode("Gather", "/last_position", "axis");
  gather.mutable_attribute(0)->set_type(onnx::AttributeProto::INT);
  gather.mutable_attribute(0)->set_i(-2);
  gather.add_input(name);
  gather.add_input(name + "/last_index");
  output.set_name(gather.output(0));
}

}  // namespace

OutputNames keepLastPositions(onnx::GraphProto& graph, const Strings& outputs) {
  const Strings all = outputNamesOf(graph);
  OutputNames names;
  for (const std::string& name : outputs) {
    const size_t place = std::ranges::find(all, name) - all.begin();
    if (place == all.size())
      throw UsageError("--last_position: the model has no output ", quote(name), ". ",
                       suggestName(name, all));
    if (names.emplace(place, name).second)
      keepLastPosition(graph, *graph.mutable_output(static_cast<int>(place)));
  }
  return names;
}

void restoreOutputNames(Graph& graph, const OutputNames& names) {
  for (const auto& [place, name] : names) {
    Tensor* output = graph.outputs()[place];
    if (output->name() == name) continue;
    if (Tensor* whole = graph.findTensor(name)) {
      if (whole->isInput())
        throw UsageError("--last_position: ", quote(name), " is also an input; leave it out");
      graph.rename(whole, graph.getIr().uniqueName(name + "/all_positions"));
    }
    graph.rename(output, name);
  }
}

}  // namespace kiln
