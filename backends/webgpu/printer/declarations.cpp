#include "backends/webgpu/printer/declarations.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln::webgpu {
namespace {

using shader::Op;
using Space = shader::Array::Space;

/// The functions of library.wgsl by name, without their comments.
const std::map<std::string, std::string>& library() {
  static const auto functions = [] {
    const char* text =
#include "library.wgsl.inc"
        ;
    std::map<std::string, std::string> found;
    std::string name;
    for (const std::string& line : split(text, '\n')) {
      if (line.starts_with("fn ")) name = line.substr(3, line.find('(') - 3);
      if (!line.empty() && !line.starts_with("//")) found[name] += line + '\n';
    }
    return found;
  }();
  return functions;
}

std::string uniformBlock(int64_t binding, const std::string& name, size_t sizeCount) {
  if (sizeCount == 0) return {};
  std::string members;
  for (size_t i = 0; i < sizeCount; ++i) members += concat(" size", i, ": i32,");
  return concat("struct Block_", name, " {", members, " }\n@group(0) @binding(", binding, ") var<uniform> ",
                name, ": Block_", name, ";\n");
}

}  // namespace

std::string typeName(shader::Type type) {
  const ElementType element = type.element;
  const char kind = isReal(element) ? 'f' : isSignedInteger(element) ? 'i' : 'u';
  const std::string scalar = element == ElementType::Bool ? "bool" : concat(kind, 8 * byteSize(element));
  return type.width == 1 ? scalar : concat("vec", type.width, '<', scalar, '>');
}

Declarations::Declarations(const shader::Shader& shader, const Target& target)
    : shader_(shader), target_(target) {
  for (const shader::Instruction& access : shader.code) {
    if (access.op != Op::Fetch && (access.op < Op::Put || access.op > Op::AtomicOr)) continue;
    const int array = shader.code[access.operands[0].index].number;
    const Space space = shader.arrays[array].space;
    const char* role = space == Space::Result ? "result" : space == Space::Shared ? "shared" : "source";
    Storage& storage =
        storages_.emplace(array, Storage{concat(role, array), {access.format, access.type.width}})
            .first->second;
    storage.isAtomic = storage.isAtomic || access.op > Op::Put;
    // Writing one component may write its whole vector, so only what is never written takes the wider form.
    int& width = storage.element.width;
    width = space == Space::Source ? std::max(width, access.type.width) : std::min(width, access.type.width);
    if (access.format == ElementType::Float16) directive("enable f16;");
  }
  // The library's `agreed` knows this array by its name.
  const auto integers = std::ranges::find_if(storages_, [&](const auto& entry) {
    return shader.arrays[entry.first].space == Space::Shared && entry.second.element == ElementType::Int32;
  });
  hasSharedIntegers_ = integers != storages_.end();
  if (hasSharedIntegers_) integers->second.name = "integers";
}

std::string Declarations::function(const std::string& name, shader::Type type) {
  const std::string typed = concat(name, '_', typeName(type));
  const auto found = library().find(library().contains(typed) ? typed : name);
  if (found == library().end()) throw InternalError("the library has no function ", quote(name));
  if (!functions_.insert(found->first).second) return found->first;
  std::string word;
  for (const char character : found->second) {
    if (character == '(' && library().contains(word)) function(word);
    const bool isInWord = std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_';
    isInWord ? word.push_back(character) : word.clear();
  }
  return found->first;
}

std::string Declarations::text() const {
  std::string text;
  for (const std::string& line : directives_) text += line + '\n';
  text += uniformBlock(0, "table", shader_.table.size());
  // WebGPU has no push constants, so they are in the binding after the last buffer.
  text += uniformBlock(shader_.firstBinding(-1, target_.bindings), "arguments", shader_.sizes.size());

  constexpr int64_t sharedAlignment = 16;
  int64_t sharedBytes = 0;
  for (const auto& [place, storage] : storages_) {
    const shader::Array& array = shader_.arrays[place];
    const std::string element = storage.isAtomic ? "atomic<u32>" : typeName(storage.element);
    if (array.space == Space::Shared) {
      text += concat("var<workgroup> ", storage.name, "_0: array<", element, ", ", array.count, ">;\n");
      const int64_t bytes = 4 * storage.element.width * array.count.constant();
      sharedBytes += (bytes + sharedAlignment - 1) / sharedAlignment * sharedAlignment;
      continue;
    }
    for (int64_t part = 0; part < array.bindingCount(target_.bindings); ++part) {
      text += concat("@group(0) @binding(", shader_.firstBinding(place, target_.bindings) + part,
                     ") var<storage, ", array.space == Space::Result ? "read_write" : "read", "> ",
                     storage.name, '_', part, ": array<", element, ">;\n");
    }
  }
  if (functions_.contains("agreed") && !hasSharedIntegers_) {
    text += "var<workgroup> integers_0: array<i32, 1>;\n";
    sharedBytes += sharedAlignment;
  }
  target_.checkNeeds({{},
                      {{"maxComputeSharedMemorySize", sharedBytes},
                       {"maxComputeWorkGroupInvocations", shader_.workgroupSize}}});

  text += "var<private> hiddenZero: u32;\n";
  for (const std::string& name : functions_) text += library().at(name);
  return text;
}

}  // namespace kiln::webgpu
