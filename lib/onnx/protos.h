// Conversions between protobuf messages and kiln's types. Private to this folder.
#pragma once

#include <onnx/onnx_pb.h>

#include "kiln/ir/attributes.h"

namespace kiln {

/// Moves inline data out of `tensor`, and maps external data from `folder`. `rawData`, if given, stands for
/// the field of that name. Throws InputError.
Array takeTensor(onnx::TensorProto& tensor, const std::string& folder, const Buffer* rawData = nullptr);
/// As a dense array. Throws InputError.
Array readSparseTensor(onnx::SparseTensorProto tensor, const std::string& folder);
/// Everything but the data.
void describeTensor(const Array& array, const std::string& name, onnx::TensorProto& tensor);
void writeTensor(const Array& array, const std::string& name, onnx::TensorProto& tensor);

Attribute readAttribute(const onnx::AttributeProto& attribute, const std::string& folder);
/// Of a graph, only the name and the kind.
void writeAttribute(const std::string& name, const Attribute& value, onnx::AttributeProto& attribute);

inline bool isStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }
inline std::string qualifiedType(const onnx::NodeProto& node) {
  return isStandardDomain(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type();
}

}  // namespace kiln
