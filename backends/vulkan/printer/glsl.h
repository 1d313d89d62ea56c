// How types, numbers and opcodes are spelled in GLSL, with ONNX's meaning where GLSL's own differs.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

/// The type in which values are computed. Narrow integers are held in 32 bits, and wrapped after each
/// operation.
std::string glslType(ElementType type);
std::string literalText(const Shader& shader, ElementType type, Scalar value);
std::string castText(Shader& shader, const std::string& value, ElementType from, ElementType to);
inline bool isByteReal(ElementType type) { return isReal(type) && byteSize(type) == 1; }
/// Between a float and the uint code of a real that is stored in a byte.
std::string encodeText(Shader& shader, const std::string& value, ElementType type);
std::string decodeText(Shader& shader, const std::string& code, ElementType type);
std::string bitcastText(Shader& shader, const std::string& value, ElementType to);
/// `type` is that of the operands. Throws InputError for what Vulkan lacks in that type.
std::string operationText(Shader& shader, Opcode opcode, ElementType type, const Strings& operands);
/// The same float, in a form that the driver cannot reason about.
std::string opaqueText(Shader& shader, const std::string& value, ElementType type);
/// Chooses without branching.
std::string selectText(const std::string& condition, const std::string& whenTrue,
                       const std::string& whenFalse);

/// Calls a function of the prelude, and adds it to the shader. `type` replaces T in a generic one.
std::string callFunction(Shader& shader, const std::string& name, const Strings& arguments,
                         const std::string& type = "");

}  // namespace kiln::vulkan
