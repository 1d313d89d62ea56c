#include "backends/vulkan/printer/declarations.h"

#include <algorithm>
#include <cmath>

#include "backends/vulkan/printer/prelude.h"
#include "kiln/support/error.h"

namespace kiln::vulkan {

using enum ElementType;
using Space = shader::Array::Space;

std::string typeName(shader::Type type) {
  const ElementType element = type.element;
  const int bits = 8 * byteSize(element);
  if (element == Bool) return type.width == 1 ? "bool" : concat("bvec", type.width);
  if (element == Float64) return "double";
  const char* kind = isReal(element) ? "float" : isSignedInteger(element) ? "int" : "uint";
  if (type.width == 1) return bits == 32 ? kind : concat(kind, bits, "_t");
  return concat(element == Float32 ? "" : std::string(1, kind[0]), bits == 32 ? "" : concat(bits), "vec",
                type.width);
}

std::string literalText(ElementType type, Scalar value) {
  const bool isLong = byteSize(type) == 8;
  const auto bits = static_cast<uint64_t>(value.integer());
  const auto low = static_cast<uint32_t>(bits);
  if (type == Bool) return bits != 0 ? "true" : "false";
  if (isUnsignedInteger(type)) return isLong ? concat(bits, "ul") : concat(low, 'u');
  if (!isReal(type)) {
    const int64_t number = isLong ? value.integer() : static_cast<int32_t>(low);
    // The lowest value has no literal, because its negation overflows.
    if (number == lowestScalar(type).integer())
      return isLong ? concat("int64_t(", bits, "ul)") : concat("int(", low, "u)");
    return concat(number < 0 ? "(" : "", number, isLong ? "l" : "", number < 0 ? ")" : "");
  }
  if (isLong) return concat("packDouble2x32(uvec2(", low, "u, ", bits >> 32U, "u))");
  const auto number = static_cast<float>(value.real());
  if (!std::isnormal(number) && number != 0)
    return concat("uintBitsToFloat(", std::bit_cast<uint32_t>(number), "u)");
  std::string text = toString(number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return std::signbit(number) ? '(' + text + ')' : text;
}

void Declarations::global(const std::string& text) {
  if (std::ranges::find(globals_, text) == globals_.end()) globals_.push_back(text);
}

// The functions that it calls are defined first, as GLSL requires.
void Declarations::function(const std::string& name, shader::Type type) {
  if (!functions_.insert(name + typeName(type)).second) return;
  const auto isInWord = [](unsigned char character) { return std::isalnum(character) != 0; };
  std::string_view rest = preludeSource(name);
  if (rest.empty()) throw InternalError("the prelude has no function ", quote(name));
  std::string source;
  while (!rest.empty()) {
    const auto wordLength = static_cast<size_t>(std::ranges::find_if_not(rest, isInWord) - rest.begin());
    const std::string token(rest.substr(0, std::max<size_t>(wordLength, 1)));
    rest.remove_prefix(token.size());
    source += token == "T" ? typeName(type) : token;
    if (token == "subgroupBroadcast") extension("GL_KHR_shader_subgroup_ballot");
    if (rest.starts_with('(') && !preludeSource(token).empty()) function(token, type);
  }
  global(source);
}

std::string Declarations::nameOf(int array) const {
  const Space space = shader_.arrays[array].space;
  if (space == Space::Sizes) return "table";
  return space == Space::Result ? "result" : concat(space == Space::Shared ? "shared" : "source", array);
}

std::string Declarations::storageName(shader::Type type) {
  if (type.element != Bool && byteSize(type.element) < 4)
    extension(concat("GL_EXT_shader_", 8 * byteSize(type.element), "bit_storage"));
  return typeName(type);
}

std::string Declarations::view(int array, int part, shader::Type type, bool isWritten) {
  const bool isOfWords = type.element == Uint32 && shader_.arrays[array].type == Float16;
  std::string name = concat(nameOf(array), type.width == 1 ? "_" : isOfWords ? "_words_" : "_quads_", part);
  if (!views_.contains(name)) views_.emplace(name, View{array, part, storageName(type)});
  if (!isWritten) readArrays_.insert(array);
  return name;
}

std::string Declarations::pointer(shader::Type type) {
  std::string name = "To_" + typeName(type);
  if (pointers_.insert(name).second) {
    extension("GL_EXT_buffer_reference");
    global(concat("layout(buffer_reference, buffer_reference_align = ", byteSize(type.element), ") ",
                  shader_.isSerial ? "coherent " : "", "buffer ", name, " { ", storageName(type),
                  " value; };"));
  }
  return name;
}

// The sizes are copied to variables, so that no loop loads them again.
std::string Declarations::tableText() const {
  if (shader_.table.empty()) return {};
  std::string members;
  for (size_t i = 0; i < shader_.table.size(); ++i) members += concat(" int table", i, ';');
  const bool hasAddress = target_.access == BufferAccess::Addresses;
  return concat(hasAddress ? "#extension GL_EXT_buffer_reference : require\n"
                             "layout(buffer_reference, buffer_reference_align = 4) readonly buffer"
                           : "layout(binding = 0, std140) uniform",
                " Table {", members, hasAddress ? " };\n" : " } table;\n", trim(members), '\n');
}

std::string Declarations::tableLoads() const {
  const char* table =
      target_.access == BufferAccess::Addresses ? "Table(uint64_t(arguments.table))" : "table";
  std::string text;
  for (size_t i = 0; i < shader_.table.size(); ++i)
    text += concat("  table", i, " = ", table, ".table", i, ";\n");
  return text;
}

std::string Declarations::text() const {
  std::string text = "#version 460\n";
  for (const std::string& name : extensions_) text += concat("#extension ", name, " : require\n");
  // The prelude's functions on word pairs choose between pairs by one condition.
  text += shader_.pairsWords ? "uvec2 mix(uvec2 a, uvec2 b, bool c) { return c ? b : a; }\n"
                             : "#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require\n";
  text += concat("layout(local_size_x = ", shader_.workgroupSize, ") in;\n");

  std::string members;
  if (target_.access == BufferAccess::Addresses) {
    for (const int array : shader_.arguments()) members += concat(" int64_t ", nameOf(array), ';');
  }
  for (size_t i = 0; i < shader_.sizes.size(); ++i) members += concat(" int size", i, ';');
  if (!members.empty())
    text += concat("layout(push_constant) uniform Arguments {", members, " } arguments;\n");
  text += tableText();

  // Two views of one binding may both be `restrict`, since no element is written through one and touched
  // through the other.
  for (const auto& [name, view] : views_) {
    const shader::Array& array = shader_.arrays[view.array];
    if (array.space == Space::Shared) {
      text += concat("shared ", view.type, ' ', name, '[', array.count, "];\n");
      continue;
    }
    const char* use = array.space != Space::Result       ? "readonly "
                      : shader_.isSerial                 ? "coherent "
                      : readArrays_.contains(view.array) ? ""
                                                         : "writeonly ";
    const int64_t binding = target_.access == BufferAccess::Addresses
                                ? 0
                                : shader_.firstBinding(view.array, target_.bindings) + view.part;
    text += concat("layout(binding = ", binding, ", std430) restrict ", use, "buffer Block_", name, " { ",
                   view.type, ' ', name, "[]; };\n");
  }
  return text + join(globals_, "\n");
}

}  // namespace kiln::vulkan
