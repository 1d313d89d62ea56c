#include "kiln/support/element_type.h"

#include <array>

#include "kiln/support/error.h"

namespace kiln {
namespace {

enum class Family : uint8_t { Unsupported, Real, Signed, Unsigned, Truth };

struct Description {
  std::string_view name;
  std::string_view onnxName;
  Family family = Family::Unsupported;
  int bits = 0;
};

// Indexed by ONNX's code.
constexpr auto descriptions = std::to_array<Description>({
    {"undefined", "UNDEFINED"},
    {"float32", "FLOAT", Family::Real, 32},
    {"uint8", "UINT8", Family::Unsigned, 8},
    {"int8", "INT8", Family::Signed, 8},
    {"uint16", "UINT16", Family::Unsigned, 16},
    {"int16", "INT16", Family::Signed, 16},
    {"int32", "INT32", Family::Signed, 32},
    {"int64", "INT64", Family::Signed, 64},
    {"string", "STRING"},
    {"bool", "BOOL", Family::Truth, 8},
    {"float16", "FLOAT16", Family::Real, 16},
    {"float64", "DOUBLE", Family::Real, 64},
    {"uint32", "UINT32", Family::Unsigned, 32},
    {"uint64", "UINT64", Family::Unsigned, 64},
    {"complex64", "COMPLEX64"},
    {"complex128", "COMPLEX128"},
    {"bfloat16", "BFLOAT16", Family::Real, 16},
    {"float8e4m3fn", "FLOAT8E4M3FN", Family::Real, 8},
    {"float8e4m3fnuz", "FLOAT8E4M3FNUZ", Family::Real, 8},
    {"float8e5m2", "FLOAT8E5M2", Family::Real, 8},
    {"float8e5m2fnuz", "FLOAT8E5M2FNUZ", Family::Real, 8},
    {"uint4", "UINT4", Family::Unsigned, 4},
    {"int4", "INT4", Family::Signed, 4},
    {"float4e2m1", "FLOAT4E2M1", Family::Real, 4},
    {"float8e8m0", "FLOAT8E8M0", Family::Real, 8},
    {"uint2", "UINT2", Family::Unsigned, 2},
    {"int2", "INT2", Family::Signed, 2},
    {"float6e2m3", "FLOAT6E2M3", Family::Real, 6},
    {"float6e3m2", "FLOAT6E3M2", Family::Real, 6},
});

const Description& describe(ElementType type) { return descriptions.at(static_cast<size_t>(type)); }

}  // namespace

std::string toString(ElementType type) { return std::string(describe(type).name); }
std::string onnxName(ElementType type) { return std::string(describe(type).onnxName); }

std::optional<ElementType> elementTypeNamed(std::string_view name) {
  for (size_t code = 0; code < descriptions.size(); ++code) {
    if (descriptions[code].name == name && descriptions[code].family != Family::Unsupported) {
      return static_cast<ElementType>(code);
    }
  }
  return std::nullopt;
}

ElementType elementTypeOfCode(int64_t code) {
  if (code < 0 || code >= std::ssize(descriptions)) throw InputError("element type ", code, " is unknown");
  if (descriptions[code].family == Family::Unsupported) {
    throw InputError("element type ", descriptions[code].name, " is not supported");
  }
  return static_cast<ElementType>(code);
}

int byteSize(ElementType type) { return (bitSize(type) + 7) / 8; }
int bitSize(ElementType type) { return describe(type).bits; }
bool isReal(ElementType type) { return describe(type).family == Family::Real; }
bool isSignedInteger(ElementType type) { return describe(type).family == Family::Signed; }
bool isUnsignedInteger(ElementType type) { return describe(type).family == Family::Unsigned; }

ElementType arithmeticType(ElementType type) {
  return isReal(type) && byteSize(type) < 4 ? ElementType::Float32 : type;
}

}  // namespace kiln
