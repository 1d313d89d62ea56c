#include "kiln/codegen/buffers.h"

#include <algorithm>

#include "kiln/codegen/glsl.h"
#include "kiln/lower/analysis.h"

namespace kiln::vulkan {
namespace {

std::string fromStorage(Shader& shader, ElementType type, const std::string& element) {
  if (isByteReal(type) || type == ElementType::Bfloat16)
    return bitcastText(shader, concat("uint(", element, ')'), type);
  if (type == ElementType::Bool) return concat("uint(", element, ") != 0u");
  return byteSize(type) < 4 ? concat(glslType(type), '(', element, ')') : element;
}

/// For an element of under 32 bits: its word, and its lowest bit in that.
std::pair<std::string, std::string> placeInWords(ElementType type, const std::string& array,
                                                 const std::string& index) {
  const int perWord = 4 / byteSize(type);
  return {concat(array, "[(", index, ") >> ", perWord / 2, ']'),
          concat("((", index, ") & ", perWord - 1, ") * ", 8 * byteSize(type))};
}

std::string fromWords(Shader& shader, ElementType type, const std::string& array, const std::string& index) {
  if (byteSize(type) == 8) {
    const std::string pair =
        concat("uvec2(", array, "[2 * (", index, ")], ", array, "[2 * (", index, ") + 1])");
    if (isReal(type)) return concat("packDouble2x32(", pair, ')');
    return shader.pairsWords() ? pair : concat(glslType(type), "(packUint2x32(", pair, "))");
  }
  if (byteSize(type) == 4)
    return concat(isReal(type) ? "uintBitsToFloat" : glslType(type), '(', array, '[', index, "])");
  const auto [word, shift] = placeInWords(type, array, index);
  const std::string bits = concat("bitfieldExtract(", isSignedInteger(type) ? "int(" : "(", word, "), ",
                                  shift, ", ", 8 * byteSize(type), ')');
  return type == ElementType::Float16 ? bitcastText(shader, bits, type) : fromStorage(shader, type, bits);
}

// Atomic, because other invocations write the rest of the word.
std::string storeInWords(ElementType type, const std::string& array, const std::string& index,
                         const std::string& bits) {
  const auto [word, shift] = placeInWords(type, array, index);
  const std::string field = concat(", ", shift, ", ", 8 * byteSize(type), ')');
  return concat("{ atomicAnd(", word, ", bitfieldInsert(~0u, 0u", field, "); atomicOr(", word,
                ", bitfieldInsert(0u, ", bits, field, "); }");
}

}  // namespace

const Pooled& Buffers::pooled() {
  const Target& target = shader_.target();
  if (!pooled_) pooled_ = target.usesAddresses() ? Pooled() : poolSources(output_, target.bindings, program_);
  return *pooled_;
}

const Stage& Buffers::boundFor(const Stage& stage) {
  const auto found = std::ranges::find(pooled(), &stage, &Pooled::value_type::first);
  return found == pooled().end() ? stage : *found->second.pool;
}

Expr Buffers::start(const Stage& stage) {
  const auto found = std::ranges::find(pooled(), &stage, &Pooled::value_type::first);
  return found == pooled().end() ? 0 : found->second.start;
}

bool Buffers::isWords(const Stage& bound) {
  const int bits = 8 * byteSize(bound.type);
  return std::ranges::any_of(pooled(), [&](const auto& entry) { return entry.second.pool == &bound; }) ||
         (bits < 32 && !shader_.target().allows(concat("storageBuffer", bits, "BitAccess")));
}

std::vector<Binding> Buffers::piecesOf(const Stage& stage) const {
  const Expr bytes = storageBytes(stage);
  const int64_t range = shader_.target().bindings.largestRange;
  if (!bytes.isConstant() || bytes.constant() <= range) return {{&stage, 0, bytes}};
  std::vector<Binding> pieces;
  for (int64_t offset = 0; offset < bytes.constant(); offset += range)
    pieces.push_back({&stage, offset, min(bytes - offset, range)});
  return pieces;
}

std::vector<Binding> Buffers::reads() const {
  std::vector<Binding> bindings;
  for (const Stage* source : sources_) std::ranges::copy(piecesOf(*source), std::back_inserter(bindings));
  return bindings;
}

std::string Buffers::nameOf(const Stage& stage) {
  if (&stage == &output_) return "result";
  const auto place = std::ranges::find(sources_, &stage) - sources_.begin();
  if (place == std::ssize(sources_)) sources_.push_back(&stage);
  return concat("source", place);
}

std::string Buffers::storageType(ElementType type) {
  if (byteSize(type) >= 4) return glslType(type);
  shader_.extension(concat("GL_EXT_shader_", 8 * byteSize(type), "bit_storage"));
  if (type == ElementType::Float16) return "float16_t";
  return concat(isSignedInteger(type) ? "int" : "uint", 8 * byteSize(type), "_t");
}

std::string Buffers::pointer(const std::string& glslType, int64_t alignment, const std::string& address) {
  shader_.extension("GL_EXT_buffer_reference");
  shader_.global(concat("layout(buffer_reference, buffer_reference_align = ", alignment, ") buffer To_",
                        glslType, " { ", glslType, " value; };"));
  return concat("To_", glslType, "(uint64_t(", address, ")).value");
}

// One base for all loads whose offsets differ by a constant. Under a guard it is the base that is switched,
// to a page of zeros, so a padded convolution pays for its padding once for a whole run of channels.
// Addresses are unchecked: the constant that is left must stay inside that page.
std::string Buffers::address(const Stage& stage, const Expr& offset, const Code& guard) {
  const int64_t width = byteSize(stage.type);
  const int64_t near =
      guard.text.empty() ? offset.constant() : mod(offset.constant(), zeroPageElements).constant();
  const Expr far = offset - near;
  std::string base = "arguments." + nameOf(stage);
  if (far != 0)
    base = shader_.bind("int64_t", concat(base, " + int64_t(", shader_.index(far).text, ") * ", width));
  if (!guard.text.empty())
    base = shader_.bind("int64_t", selectText(guard.text, base, "arguments." + nameOf(zeros_)));
  return near == 0 ? base : concat(base, " + ", near * width, 'l');
}

// Every lane reads the same adjacent elements and keeps its own, which lavapipe folds into one vector load.
// A load whose address differs by lane would be eight scalar loads.
std::string Buffers::loadLanes(const Stage& stage, const Expr& offset, const Code& guard) {
  const std::string type = glslType(stage.type);
  const std::string quad = type == "float" ? "vec4" : type == "int" ? "ivec4" : "uvec4";
  const std::string start = address(stage, offset, guard);
  std::string value;
  for (int64_t lane = 0; lane < shader_.target().vectorLanes; ++lane) {
    const std::string four = shader_.bind(quad, pointer(quad, 4, concat(start, " + ", lane / 4 * 16)));
    const std::string element = concat(four, '.', "xyzw"[lane % 4]);
    value = lane == 0 ? element : selectText(concat("isLane", lane), element, value);
  }
  return value;
}

std::vector<Buffers::Element> Buffers::elements(const Stage& stage, const std::string& index) {
  const Stage& bound = boundFor(stage);
  const std::vector<Binding> pieces = piecesOf(bound);
  std::vector<Element> result;
  for (const Binding& piece : pieces) {
    const int64_t first = piece.offset.constant() / byteSize(stage.type);
    const int64_t end = first + piece.bytes.constant() / byteSize(stage.type);
    result.push_back({concat(nameOf(bound), '_', result.size()),
                      concat(index, first == 0 ? "" : concat(" - ", first)),
                      &piece == &pieces.back() ? "" : concat(index, " < ", end)});
  }
  return result;
}

std::string Buffers::loadText(const Stage& stage, const std::string& offset) {
  if (shader_.target().usesAddresses()) {
    const std::string place =
        concat("arguments.", nameOf(stage), " + int64_t(", offset, ") * ", byteSize(stage.type));
    return fromStorage(shader_, stage.type, pointer(storageType(stage.type), byteSize(stage.type), place));
  }
  std::string text;
  for (const auto& [array, index, isHere] : elements(stage, offset)) {
    const std::string element = isWords(boundFor(stage))
                                    ? fromWords(shader_, stage.type, array, index)
                                    : fromStorage(shader_, stage.type, concat(array, '[', index, ']'));
    text += isHere.empty() ? element : concat(isHere, " ? ", element, " : ");
  }
  return text;
}

Code Buffers::load(const Stage& stage, const Indices& position, const Activity& activity) {
  const Expr offset = storageOffset(stage, position);
  const std::string type = glslType(stage.type);
  const bool varies = shader_.varies(offset) || activity.guard.varies;
  const Code guard = varies ? both(activity.guard, activity.isUseful) : activity.guard;

  if (shader_.target().usesAddresses()) {
    const Expr firstLane = offset - shader_.lane();
    if (byteSize(stage.type) == 4 && !activity.guard.varies && !shader_.varies(firstLane)) {
      return {shader_.bind(type, loadLanes(stage, firstLane, activity.guard)), true};
    }
    const std::string element =
        pointer(storageType(stage.type), byteSize(stage.type), address(stage, offset, guard));
    return {shader_.bind(type, fromStorage(shader_, stage.type, element)), varies};
  }

  const std::string index = shader_.index(start(stage) + offset).text;
  if (guard.text.empty()) return {shader_.bind(type, loadText(stage, index)), varies};
  // With no branch, of which some drivers take minutes to compile a few hundred. Element 0 is always bound.
  const std::string element = loadText(stage, shader_.bind("int", selectText(guard.text, index, "0")));
  const std::string zero = literalText(shader_, arithmeticType(stage.type), {});
  return {shader_.bind(type, selectText(guard.text, element, zero)), varies};
}

void Buffers::store(const Indices& position, const std::string& value, const Code& condition) {
  const ElementType type = output_.type;
  const Expr offset = storageOffset(output_, position);
  std::string stored = type == arithmeticType(type) ? value
                       : isByteReal(type)           ? encodeText(shader_, value, type)
                                                    : castText(shader_, value, ElementType::Float32, type);
  if (type == ElementType::Bfloat16) stored = concat("floatBitsToUint(", stored, ") >> 16");
  if (type == ElementType::Bool) stored = concat("uint(", stored, ')');
  if (isWords(boundFor(output_))) {
    stored = type == ElementType::Float16 ? callFunction(shader_, "float16Bits", {stored})
                                          : concat("uint(", stored, ')');
  } else if (byteSize(type) < 4) {
    stored = concat(storageType(type), '(', stored, ')');
  }

  std::string statement;
  if (shader_.target().usesAddresses()) {
    statement =
        concat(pointer(storageType(type), byteSize(type), address(output_, offset, {})), " = ", stored, ';');
  } else {
    for (const auto& [array, index, isHere] : elements(output_, shader_.index(offset).text)) {
      const std::string write = isWords(output_) ? storeInWords(type, array, index, stored)
                                                 : concat(array, '[', index, "] = ", stored, ';');
      statement += isHere.empty() ? write : concat("if (", isHere, ") ", write, " else ");
    }
  }
  shader_.line(condition.text.empty() ? statement : concat("if (", condition.text, ") { ", statement, " }"));
}

std::string Buffers::finish() {
  std::vector<const Stage*> stages = sources_;
  stages.push_back(&output_);
  std::string addresses;
  std::string blocks;
  int binding = 0;
  for (const Stage* stage : stages) {
    if (shader_.target().usesAddresses()) {
      addresses += concat(" int64_t ", nameOf(*stage), ';');
      continue;
    }
    for (size_t piece = 0; piece < piecesOf(*stage).size(); ++piece, ++binding) {
      blocks += concat("layout(binding = ", binding, ", std430) restrict ",
                       stage != &output_                                             ? "readonly"
                       : output_.body->opcode == Opcode::Scatter || isWords(output_) ? ""
                                                                                     : "writeonly",
                       " buffer Block", binding, " { ", isWords(*stage) ? "uint" : storageType(stage->type),
                       ' ', nameOf(*stage), '_', piece, "[]; };\n");
    }
  }
  return shader_.text(addresses, blocks);
}

}  // namespace kiln::vulkan
