#include "lib/schedule/emit/workgroup.h"

#include "backends/vulkan/printer/glsl.h"
#include "lib/schedule/emit/loops.h"

namespace kiln::vulkan {
namespace {

/// Empty if subgroup arithmetic does not do what the kernel IR means.
std::string subgroupText(Shader& shader, Opcode combiner, ElementType type, const std::string& value) {
  static const std::map<Opcode, const char*> names{{Opcode::Add, "subgroupAdd"},
                                                   {Opcode::Mul, "subgroupMul"},
                                                   {Opcode::Min, "subgroupMin"},
                                                   {Opcode::Max, "subgroupMax"}};
  if (!shader.target().allows("subgroupArithmetic") || byteSize(type) != 4 || !names.contains(combiner))
    return {};
  shader.extension("GL_KHR_shader_subgroup_arithmetic");
  std::string text = concat(names.at(combiner), '(', value, ')');
  if (!isReal(type) || combiner == Opcode::Add || combiner == Opcode::Mul) return text;
  const std::string anyIsNan = concat("subgroupOr(", callFunction(shader, "isNan", {value}), ')');
  return selectText(anyIsNan, "uintBitsToFloat(0x7fc00000u)", text);
}

}  // namespace

void combineAcrossWorkgroup(Shader& shader, Opcode combiner, ElementType type, const std::string& total) {
  const int64_t width = shader.workgroupSize();
  const auto add = [&](const std::string& term) {
    shader.line(total, " = ",
                operationText(shader, combiner, type, {total, shader.declare(glslType(type), term)}), ';');
  };
  if (shader.target().isSimd() && byteSize(type) <= 4) {
    shader.extension("GL_KHR_shader_subgroup_shuffle");
    for (int64_t distance = width / 2; distance > 0; distance /= 2)
      add(concat("subgroupShuffleXor(", total, ", ", distance, "u)"));
    return;
  }
  const std::string partials = shader.sharedArray(glslType(type), width);
  if (const std::string combined = subgroupText(shader, combiner, type, total); !combined.empty()) {
    // Nothing here depends on the size of a subgroup, or on which invocations it holds.
    shader.line(total, " = ", combined, ';');
    shader.line("if (subgroupElect()) ", partials, "[gl_SubgroupID] = ", total, ';');
    shader.line("barrier(); ", total, " = ", partials, "[0];");
    shader.open("for (uint other = 1u; other < gl_NumSubgroups; ++other)");
    add(partials + "[other]");
    shader.close();
    return;
  }
  shader.line(partials, "[local] = ", total, "; barrier();");
  for (int64_t distance = width / 2; distance > 0; distance /= 2) {
    shader.open(concat("if (local < ", distance, ')'));
    add(concat(partials, "[local + ", distance, ']'));
    shader.line(partials, "[local] = ", total, ';');
    shader.close(" barrier();");
  }
  shader.line(total, " = ", partials, "[0];");
}

void sumAcrossPartitions(Shader& shader, const Strings& values, const Expr& partition, const Expr& column,
                         const std::function<void(const Expr&, const std::string&)>& use) {
  constexpr int64_t mostShared = 1024;  // elements, which leaves room for another schedule's tiles
  const int64_t width = shader.workgroupSize();
  const int64_t columns = column.range().high + 1;
  const int64_t partitions = width / columns;
  const int64_t round = std::min(mostShared / width, std::ssize(values));
  const int64_t pitch = width + 1;  // spreads a column over the banks
  const std::string partials = shader.sharedArray("float", round * pitch);
  const auto element = [&](const Expr& value, const Expr& from) {
    return concat(partials, '[', shader.index(value * pitch + from * columns + column).text, ']');
  };
  for (int64_t first = 0; first < std::ssize(values); first += round) {
    const int64_t count = std::min(round, std::ssize(values) - first);
    if (first > 0) shader.line("barrier();");
    for (int64_t i = 0; i < count; ++i) shader.line(element(i, partition), " = ", values[first + i], ';');
    shader.line("barrier();");
    forEachShare(shader, partition, partitions, count, [&](const Expr& value) {
      const std::string sum = shader.declare("float", "0.0");
      emitLoops(shader, {partitions}, quad,
                [&](const Indices& from) { shader.line(sum, " += ", element(value, from[0]), ';'); });
      use(first + value, sum);
    });
  }
}

}  // namespace kiln::vulkan
