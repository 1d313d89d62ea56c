#include "kiln/onnx/export.h"

#include <filesystem>

#include <onnx/defs/schema.h>

#include "kiln/onnx/opsets.h"
#include "kiln/onnx/protos.h"
#include "kiln/support/version.h"

namespace kiln {
namespace {

/// The oldest IR version that may import `opset`, so that older runtimes still load the model.
int64_t irVersionFor(int64_t opset) {
  int64_t version = 7;
  for (const int64_t firstOpset : {15, 19, 21, 23, 24, 25}) version += opset >= firstOpset ? 1 : 0;
  return version;
}

void writePort(const Tensor& tensor, onnx::ValueInfoProto& value) {
  value.set_name(tensor.name());
  auto& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(tensor.type()));
  auto& shape = *type.mutable_shape();
  for (const Expr& extent : tensor.shape()) {
    if (extent.isConstant()) {
      shape.add_dim()->set_dim_value(extent.constant());
    } else {
      shape.add_dim()->set_dim_param(toString(extent));
    }
  }
}

/// Returns what is wrong if the opset cannot express the operator.
std::optional<std::string> writeNode(const Op& op, int64_t opset, onnx::NodeProto& node) {
  OpSpec spec{op.type(), op.inputs(), op.attributes(), {}, op.name()};
  for (const Tensor* output : op.outputs()) spec.outputNames.push_back(output->name());
  downgrade(spec, opset);
  node.set_op_type(spec.type);
  for (const Tensor* input : spec.inputs) node.add_input(input ? input->name() : "");
  for (const std::string& name : spec.outputNames) node.add_output(name);
  for (const auto& [name, value] : spec.attributes) writeAttribute(name, value, *node.add_attribute());
  try {
    const auto* schema = onnx::OpSchemaRegistry::Schema(spec.type, static_cast<int>(opset), "");
    if (!schema) return "ONNX has no such operator";
    schema->Verify(node);
  } catch (const std::exception& error) {
    return error.what();
  }
  return std::nullopt;
}

/// Returns the opset.
int64_t writeNodes(const Ir& ir, onnx::GraphProto& proto) {
  const std::vector<Op*> ops = ir.getMainGraph().ops();
  int64_t opset = std::max(ir.info().opset, oldestExportOpset);
  std::unordered_map<std::string, int> nameUses;
  for (size_t i = 0; i < ops.size();) {
    onnx::NodeProto& node = *proto.add_node();
    if (const auto problem = writeNode(*ops[i], opset, node)) {
      if (++opset > canonicalOpset)
        throw InternalError("the ", describe(*ops[i]), " is not valid ONNX: ", *problem);
      proto.clear_node();
      nameUses.clear();
      i = 0;
      continue;
    }
    // onnxruntime refuses two nodes of one name.
    std::string name = ops[i++]->name();
    while (!name.empty() && nameUses[name]++ > 0) name += concat('_', nameUses[name]);
    if (!name.empty()) node.set_name(name);
  }
  return opset;
}

void writeWeights(const Graph& graph, const std::string& path, onnx::GraphProto& proto, OutputFiles& files) {
  std::unordered_set<std::string> used;
  for (const onnx::NodeProto& node : proto.node()) used.insert(node.input().begin(), node.input().end());
  std::vector<std::pair<std::string, Array>> weights;
  for (const Tensor* input : graph.inputs()) {
    if (const auto& fallback = input->defaultValue()) weights.emplace_back(input->name(), *fallback);
  }
  for (const Tensor* weight : graph.weights()) {
    if (used.contains(weight->name()) || weight->isOutput())
      weights.emplace_back(weight->name(), weight->data());
  }

  constexpr size_t mostInlineBytes = 2'000'000'000;
  constexpr size_t page = 4096;
  size_t total = proto.ByteSizeLong();
  for (const auto& [name, data] : weights) total += name.size() + data.bytes().size();
  std::vector<Buffer> pieces;
  size_t offset = 0;
  for (const auto& [name, data] : weights) {
    onnx::TensorProto& tensor = *proto.add_initializer();
    const size_t size = data.bytes().size();
    if (total <= mostInlineBytes || size < page) {
      writeTensor(data, name, tensor);
      continue;
    }
    describeTensor(data, name, tensor);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair{"location", std::filesystem::path(path).filename().string() + ".data"},
          std::pair{"offset", concat(offset)}, std::pair{"length", concat(size)}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    pieces.push_back(data.bytes());
    pieces.emplace_back(std::string((page - size % page) % page, '\0'));
    offset += size + pieces.back().size();
  }
  if (pieces.empty()) return;
  files.add(path + ".data", [&](const ByteSink& sink) {
    for (const Buffer& piece : pieces) sink(piece.view());
  });
}

}  // namespace

void exportModel(const Ir& ir, const std::string& path, OutputFiles& files) {
  const Graph& graph = ir.getMainGraph();
  onnx::ModelProto model;
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name(graph.name().empty() ? "main" : graph.name());
  for (const Tensor* input : graph.inputs()) writePort(*input, *proto.add_input());
  for (const Tensor* output : graph.outputs()) writePort(*output, *proto.add_output());
  const int64_t opset = writeNodes(ir, proto);
  writeWeights(graph, path, proto, files);

  model.set_ir_version(irVersionFor(opset));
  auto& standard = *model.add_opset_import();
  standard.set_domain("");
  standard.set_version(opset);
  model.set_producer_name("kiln");
  model.set_producer_version(version);
  model.set_model_version(ir.info().version);
  model.set_domain(ir.info().domain);
  model.set_doc_string(ir.info().description);
  for (const auto& [key, value] : ir.info().properties) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  std::string bytes;
  if (!model.SerializeToString(&bytes))
    throw InputError("the exported model is over protobuf's 2 GB even without its weights");
  files.add(path, bytes);
}

}  // namespace kiln
