// What the standard says of each operator at each opset: libonnx's schemas, and the revisions that the linked
// release lacks. Nothing else in kiln asks libonnx whether a node is valid.
#pragma once

#include <onnx/defs/schema.h>

#include "lib/onnx/protos.h"

namespace kiln {

/// libonnx's schema, which may be null or out of date for an operator that has been revised since.
const onnx::OpSchema* linkedSchema(const std::string& type, int64_t opset);
/// Whether `linkedSchema` is the standard's at this opset, so that its lists of types can be trusted.
bool isLinkedSchemaCurrent(const std::string& type, int64_t opset);

/// Whether the standard has the operator at this opset.
bool isStandardOperator(const std::string& type, int64_t opset);
bool takesAttribute(const std::string& type, int64_t opset, const std::string& name);
/// The attribute's default at the newest opset, if it has one.
std::optional<Attribute> defaultAttribute(const std::string& type, const std::string& name);

/// Throws InputError unless the standard allows the node's attributes, inputs and outputs at this opset.
void verifyNode(const std::string& type, const onnx::NodeProto& node, int64_t opset);

}  // namespace kiln
