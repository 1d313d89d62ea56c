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
  Float8e4m3fn = 17,
  Float8e4m3fnuz = 18,
  Float8e5m2 = 19,
  Float8e5m2fnuz = 20,
  Uint4 = 21,
  Int4 = 22,
  Float4e2m1 = 23,
  Float8e8m0 = 24,
  Uint2 = 25,
  Int2 = 26,
  Float6e2m3 = 27,
  Float6e3m2 = 28,
};

/// NumPy's spelling, such as "float32".
std::string toString(ElementType type);
/// ONNX's spelling, such as "FLOAT".
std::string onnxName(ElementType type);
std::optional<ElementType> elementTypeNamed(std::string_view name);
/// Throws InputError, naming the type, if kiln has no such element type.
ElementType elementTypeOfCode(int64_t code);

/// An element of under 8 bits takes a whole byte, except in ONNX files. A signed one is sign-extended.
int byteSize(ElementType type);
int bitSize(ElementType type);
/// Whether `type` is a floating-point type, of any width.
bool isReal(ElementType type);
bool isSignedInteger(ElementType type);
bool isUnsignedInteger(ElementType type);

/// Floats of under 32 bits are storage types: arithmetic on them is done in float32.
ElementType arithmeticType(ElementType type);

}  // namespace kiln
