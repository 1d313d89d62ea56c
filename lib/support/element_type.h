#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln {

/// The values are ONNX's `TensorProto.DataType`.
enum class ElementType : uint8_t {
  Float32 = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  Uint32 = 12,
  Uint64 = 13,
  Bfloat16 = 16,
};

/// NumPy's spelling, such as "float32".
std::string toString(ElementType type);
/// ONNX's spelling, such as "FLOAT".
std::string onnxName(ElementType type);
std::optional<ElementType> elementTypeNamed(std::string_view name);
/// Throws InputError, naming the type, if kiln has no such element type.
ElementType elementTypeOfCode(int64_t code);

int byteSize(ElementType type);
bool isReal(ElementType type);
bool isSignedInteger(ElementType type);
bool isUnsignedInteger(ElementType type);

/// 16-bit reals are storage types: arithmetic on them is done in float32.
ElementType arithmeticType(ElementType type);

}  // namespace kiln
