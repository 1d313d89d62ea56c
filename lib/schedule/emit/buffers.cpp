#include "lib/schedule/emit/buffers.h"

#include <algorithm>

#include "backends/vulkan/printer/glsl.h"
#include "lib/lower/analysis.h"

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

std::string quadType(ElementType type) {
  return type == ElementType::Float16 ? "f16vec4"
         : isReal(type)               ? "vec4"
         : isSignedInteger(type)      ? "ivec4"
                                      : "uvec4";
}

std::string guarded(const Code& condition, const std::string& statement) {
  return condition.text.empty() ? statement : concat("if (", condition.text, ") { ", statement, " }");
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
  BindingLimits limits = target.bindings;
  if (shader_.spillsSizes()) --limits.mostBuffers;
  if (!pooled_) pooled_ = target.isSimd() ? Pooled() : poolSources(output_, limits, program_);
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
  const std::string type = quadType(stage.type);
  const std::string start = address(stage, offset, guard);
  std::string value;
  for (int64_t lane = 0; lane < shader_.target().simdWidth; ++lane) {
    const std::string four = shader_.bind(type, pointer(type, 4, concat(start, " + ", lane / 4 * 16)));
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
  if (shader_.target().isSimd()) {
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

bool Buffers::isInQuad(const Stage& stage, const Expr& offset) {
  const auto keepsAlignment = [](const Term& term) { return term.coefficient % quad == 0; };
  return !shader_.target().isSimd() && (byteSize(stage.type) == 4 || stage.type == ElementType::Float16) &&
         std::ranges::all_of(offset.terms(), keepsAlignment) && output_.body->opcode != Opcode::Scatter &&
         &boundFor(stage) == &stage && !isWords(stage) && mod(product(stage.shape), quad) == 0 &&
         piecesOf(stage).size() == 1;
}

std::string Buffers::quadsOf(const Stage& stage) {
  viewedAsQuads_.insert(&stage);
  return nameOf(stage) + "_quads";
}

std::string Buffers::loadFromQuad(const Stage& stage, const Expr& offset, const Code& guard) {
  std::string index = shader_.index(floorDiv(offset, quad)).text;
  if (!guard.text.empty()) index = shader_.bind("int", selectText(guard.text, index, "0"));
  const std::string type = quadType(arithmeticType(stage.type));
  return concat(shader_.bind(type, concat(type, '(', quadsOf(stage), '[', index, "])")), '.',
                "xyzw"[mod(offset, quad).constant()]);
}

// Loads that are safe anyway stay unguarded, so that the points of a tile can share them.
Code Buffers::guardOf(const Stage& stage, const Indices& position, const Activity& activity) {
  if (activity.exists.text.empty()) return activity.guard;
  Bindings firstLane;
  bindIndex(firstLane, shader_.lane(), 0);
  const bool isSafe =
      std::ranges::all_of(inside(substitute(position, firstLane), stage.shape), provablyNonNegative);
  return isSafe ? activity.guard : both(activity.guard, activity.exists);
}

Code Buffers::load(const Stage& stage, const Indices& position, const Activity& activity) {
  const Expr offset = storageOffset(stage, position);
  const std::string type = glslType(stage.type);
  const Code isWanted = guardOf(stage, position, activity);
  const bool varies = shader_.varies(offset) || isWanted.varies;
  const Code guard = varies ? both(isWanted, activity.isUseful) : isWanted;

  if (shader_.target().isSimd()) {
    const Expr firstLane = offset - shader_.lane();
    if (byteSize(stage.type) == 4 && !isWanted.varies && !shader_.varies(firstLane)) {
      return {shader_.bind(type, loadLanes(stage, firstLane, isWanted)), true};
    }
    const std::string element =
        pointer(storageType(stage.type), byteSize(stage.type), address(stage, offset, guard));
    return {shader_.bind(type, fromStorage(shader_, stage.type, element)), varies};
  }

  // With no branch, of which some drivers take minutes to compile a few hundred. Element 0 is always bound,
  // even of an empty tensor, but not the three after it.
  std::string element;
  if (isInQuad(stage, offset) && (guard.text.empty() || provablyLess(0, product(stage.shape)))) {
    element = loadFromQuad(stage, offset, guard);
  } else {
    const std::string index = shader_.index(start(stage) + offset).text;
    element =
        loadText(stage, guard.text.empty() ? index : shader_.bind("int", selectText(guard.text, index, "0")));
  }
  if (guard.text.empty()) return {shader_.bind(type, element), varies};
  const std::string zero = literalText(shader_, arithmeticType(stage.type), {});
  return {shader_.bind(type, selectText(guard.text, element, zero)), varies};
}

// A store whose address differs by lane is eight scalar stores, and so is a uniform one through an address.
// Only in a storage buffer does lavapipe make a uniform store once, so the lanes are sent there as four
// 64-bit words.
bool Buffers::storeLanes(const Expr& offset, const std::string& value, const Code& condition) {
  constexpr int64_t leastRange = 128 << 20;  // that Vulkan lets a device have
  const int64_t lanes = shader_.target().simdWidth;
  const Expr firstLane = offset - shader_.lane();
  const Expr bytes = storageBytes(output_);
  // What is pinned may be in an application's buffer, which need only have an address.
  if (lanes != 2 * quad || output_.type != ElementType::Float32 || condition.varies ||
      shader_.varies(firstLane) || mod(firstLane, lanes) != 0 || output_.isPinned ||
      !provablyLess(bytes, leastRange)) {
    return false;
  }
  bindsResult_ = true;
  shader_.extension("GL_KHR_shader_subgroup_ballot");
  shader_.global("layout(binding = 0, std430) writeonly buffer Result { u64vec4 result_vectors[]; };");
  const std::string words = callFunction(shader_, "allLanes", {concat("floatBitsToUint(", value, ')')});
  shader_.line(guarded(condition, concat("result_vectors[", shader_.index(floorDiv(firstLane, lanes)).text,
                                         "] = ", words, ';')));
  return true;
}

void Buffers::store(const Indices& position, const std::string& value, const Code& condition) {
  const ElementType type = output_.type;
  const Expr offset = storageOffset(output_, position);
  if (storeLanes(offset, value, condition)) return;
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
  if (shader_.target().isSimd()) {
    statement =
        concat(pointer(storageType(type), byteSize(type), address(output_, offset, {})), " = ", stored, ';');
  } else {
    for (const auto& [array, index, isHere] : elements(output_, shader_.index(offset).text)) {
      const std::string write = isWords(output_) ? storeInWords(type, array, index, stored)
                                                 : concat(array, '[', index, "] = ", stored, ';');
      statement += isHere.empty() ? write : concat("if (", isHere, ") ", write, " else ");
    }
  }
  shader_.line(guarded(condition, statement));
}

bool Buffers::canStoreTogether(const std::vector<Indices>& positions) {
  if (positions.size() != quad || shader_.target().isSimd()) return false;
  const Expr first = storageOffset(output_, positions[0]);
  for (int64_t i = 1; i < quad; ++i) {
    if (storageOffset(output_, positions[i]) != first + i) return false;
  }
  return mod(first, quad) == 0 && isInQuad(output_, first);
}

void Buffers::storeTogether(const Indices& first, const Strings& values, const Code& condition) {
  const ElementType type = output_.type;
  const ElementType wide = arithmeticType(type);
  Strings rounded;
  for (const std::string& value : values)
    rounded.push_back(type == wide ? value : castText(shader_, value, wide, type));
  const std::string index = shader_.index(floorDiv(storageOffset(output_, first), quad)).text;
  shader_.line(guarded(condition, concat(quadsOf(output_), '[', index, "] = ", quadType(type), '(',
                                         quadType(wide), '(', join(rounded), "));")));
}

std::string Buffers::finish() {
  std::vector<const Stage*> stages = sources_;
  stages.push_back(&output_);
  std::string addresses;
  std::string blocks;
  int binding = 0;
  for (const Stage* stage : stages) {
    if (shader_.target().isSimd()) {
      addresses += concat(" int64_t ", nameOf(*stage), ';');
      continue;
    }
    for (size_t piece = 0; piece < piecesOf(*stage).size(); ++piece, ++binding) {
      const bool isRead = output_.body->opcode == Opcode::Scatter || isWords(output_);
      const std::string start = concat("layout(binding = ", binding, ", std430) restrict ",
                                       stage != &output_ ? "readonly"
                                       : isRead          ? ""
                                                         : "writeonly",
                                       " buffer ");
      blocks += concat(start, "Block", binding, " { ", isWords(*stage) ? "uint" : storageType(stage->type),
                       ' ', nameOf(*stage), '_', piece, "[]; };\n");
      // No element is written through one of the two views and touched through the other.
      if (viewedAsQuads_.contains(stage))
        blocks +=
            concat(start, "Quads", binding, " { ", quadType(stage->type), ' ', quadsOf(*stage), "[]; };\n");
    }
  }
  return shader_.text(addresses, blocks);
}

}  // namespace kiln::vulkan
