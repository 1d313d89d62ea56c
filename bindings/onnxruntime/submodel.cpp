#include "bindings/onnxruntime/submodel.h"

#include <filesystem>
#include <set>

#include <onnx/onnx_pb.h>

namespace kiln::provider {
namespace {

void writeNode(Ort::ConstNode node, onnx::NodeProto& proto);

bool isTensor(Ort::ConstValueInfo value) {
  return value.TypeInfo() && value.TypeInfo().GetONNXType() == ONNX_TYPE_TENSOR;
}

/// Only a tensor's type is written, since kiln infers the others.
void writeValue(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  if (!isTensor(value)) return;
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(info.GetElementType());
  if (!info.HasShape()) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  for (const int64_t size : info.GetShape()) {
    const char* name = names[shape.dim_size()];
    size >= 0 ? shape.add_dim()->set_dim_value(size) : shape.add_dim()->set_dim_param(name);
  }
}

/// onnxruntime packs elements of under a byte, and kiln's runtime does not.
void writePort(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto) {
  using Types = onnx::TensorProto;
  writeValue(value, proto);
  const int type = proto.type().tensor_type().elem_type();
  if (type == Types::UNDEFINED || (type >= Types::UINT4 && type != Types::FLOAT8E8M0))
    throw Unsupported("'" + value.GetName() + "' is not a tensor of whole bytes");
}

void writeTensor(Ort::ConstValue value, onnx::TensorProto& proto) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) throw Unsupported("kiln has no strings");
  proto.set_data_type(info.GetElementType());
  for (const int64_t size : info.GetShape()) proto.add_dims(size);
  if (info.GetElementCount() > 0)
    proto.mutable_raw_data()->assign(static_cast<const char*>(value.GetTensorRawData()),
                                     value.GetTensorSizeInBytes());
}

/// A weight that is in a file stays there, which is how a model can be over protobuf's 2 GB.
void writeWeight(Ort::ConstValueInfo value, bool hasFolder, onnx::TensorProto& proto) {
  proto.set_name(value.GetName());
  Ort::ExternalInitializerInfo external(nullptr);
  Ort::ThrowOnError(value.GetExternalInitializerInfo(external));
  if (!external || !hasFolder) {
    Ort::ConstValue data(nullptr);
    Ort::ThrowOnError(value.GetInitializer(data));
    return writeTensor(data, proto);
  }
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  proto.set_data_type(info.GetElementType());
  for (const int64_t size : info.GetShape()) proto.add_dims(size);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, text] : {std::pair<const char*, std::string>{"location", external.GetFilePath()},
                                  {"offset", std::to_string(external.GetFileOffset())},
                                  {"length", std::to_string(external.GetByteSize())}}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(text);
  }
}

void writeBody(Ort::ConstGraph body, onnx::GraphProto& proto) {
  proto.set_name(body.GetName());
  for (const Ort::ConstValueInfo& value : body.GetInputs()) writeValue(value, *proto.add_input());
  for (const Ort::ConstValueInfo& value : body.GetOutputs()) writeValue(value, *proto.add_output());
  for (const Ort::ConstValueInfo& value : body.GetInitializers())
    writeWeight(value, false, *proto.add_initializer());
  for (const Ort::ConstNode& node : body.GetNodes()) writeNode(node, *proto.add_node());
}

template <typename Element>
Element valueOf(Ort::ConstOpAttr attribute) {
  Element value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename Element, typename Field>
void copyValues(Ort::ConstOpAttr attribute, Field* field) {
  std::vector<Element> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  field->Assign(values.begin(), values.end());
}

onnx::AttributeProto::AttributeType writeAttribute(Ort::ConstOpAttr attribute, onnx::AttributeProto& proto) {
  using Types = onnx::AttributeProto;
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: proto.set_i(valueOf<int64_t>(attribute)); return Types::INT;
    case ORT_OP_ATTR_FLOAT: proto.set_f(valueOf<float>(attribute)); return Types::FLOAT;
    case ORT_OP_ATTR_STRING: proto.set_s(valueOf<std::string>(attribute)); return Types::STRING;
    case ORT_OP_ATTR_INTS: copyValues<int64_t>(attribute, proto.mutable_ints()); return Types::INTS;
    case ORT_OP_ATTR_FLOATS: copyValues<float>(attribute, proto.mutable_floats()); return Types::FLOATS;
    case ORT_OP_ATTR_STRINGS:
      copyValues<std::string>(attribute, proto.mutable_strings());
      return Types::STRINGS;
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      writeTensor(tensor.GetConst(), *proto.mutable_t());
      return Types::TENSOR;
    }
    default: throw Unsupported("the attribute '" + attribute.GetName() + "' has an unknown type");
  }
}

void writeNode(Ort::ConstNode node, onnx::NodeProto& proto) {
  proto.set_name(node.GetName());
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (const std::string& name : namesOf(node.GetInputs())) proto.add_input(name);
  for (const std::string& name : namesOf(node.GetOutputs())) proto.add_output(name);
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() == ORT_OP_ATTR_GRAPH) continue;
    onnx::AttributeProto& written = *proto.add_attribute();
    written.set_name(attribute.GetName());
    written.set_type(writeAttribute(attribute, written));
  }
  for (const auto& [name, body] : node.GetSubgraphs()) {
    onnx::AttributeProto& written = *proto.add_attribute();
    written.set_name(name);
    written.set_type(onnx::AttributeProto::GRAPH);
    writeBody(body, *written.mutable_g());
  }
}

}  // namespace

Submodel::Submodel(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes, const Values& outputs) {
  if (!graph.GetModelPath().empty()) folder_ = std::filesystem::absolute(graph.GetModelPath()).parent_path();
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name(graph.GetName());
  std::set<std::string> known{""};
  for (const Ort::ConstNode& node : nodes) {
    for (const Values& values : {node.GetInputs(), node.GetImplicitInputs()}) {
      for (const Ort::ConstValueInfo& value : values) {
        if (!known.insert(nameOf(value)).second) continue;
        value.IsConstantInitializer() ? writeWeight(value, !folder_.empty(), *proto.add_initializer())
                                      : writePort(value, *proto.add_input());
      }
    }
    writeNode(node, *proto.add_node());
    for (const std::string& name : namesOf(node.GetOutputs())) known.insert(name);
  }
  for (const Ort::ConstValueInfo& value : outputs) writePort(value, *proto.add_output());
  if (model.ByteSizeLong() > INT32_MAX || !model.SerializeToString(&bytes_))
    throw Unsupported("they have over 2 GB of weights that are not in files");
}

}  // namespace kiln::provider
