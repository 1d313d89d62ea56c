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
  int bytes = 0;
};

// Indexed by ONNX's code.
constexpr auto descriptions = std::to_array<Description>({
    {"undefined", "UNDEFINED"},
    {"float32", "FLOAT", Family::Real, 4},
    {"uint8", "UINT8", Family::Unsigned, 1},
    {"int8", "INT8", Family::Signed, 1},
    {"uint16", "UINT16", Family::Unsigned, 2},
    {"int16", "INT16", Family::Signed, 2},
    {"int32", "INT32", Family::Signed, 4},
    {"int64", "INT64", Family::Signed, 8},
    {"string", "STRING"},
    {"bool", "BOOL", Family::Truth, 1},
    {"float16", "FLOAT16", Family::Real, 2},
    {"float64", "DOUBLE", Family::Real, 8},
    {"uint32", "UINT32", Family::Unsigned, 4},
    {"uint64", "UINT64", Family::Unsigned, 8},
    {"complex64", "COMPLEX64"},
    {"complex128", "COMPLEX128"},
    {"bfloat16", "BFLOAT16", Family::Real, 2},
    {"float8e4m3fn", "FLOAT8E4M3FN"},
    {"float8e4m3fnuz", "FLOAT8E4M3FNUZ"},
    {"float8e5m2", "FLOAT8E5M2"},
    {"float8e5m2fnuz", "FLOAT8E5M2FNUZ"},
    {"uint4", "UINT4"},
    {"int4", "INT4"},
    {"float4e2m1", "FLOAT4E2M1"},
    {"float8e8m0", "FLOAT8E8M0"},
    {"uint2", "UINT2"},
    {"int2", "INT2"},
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

int byteSize(ElementType type) { return describe(type).bytes; }
bool isReal(ElementType type) { return describe(type).family == Family::Real; }
bool isSignedInteger(ElementType type) { return describe(type).family == Family::Signed; }
bool isUnsignedInteger(ElementType type) { return describe(type).family == Family::Unsigned; }

ElementType arithmeticType(ElementType type) {
  return isReal(type) && byteSize(type) < 4 ? ElementType::Float32 : type;
}

}  // namespace kiln
