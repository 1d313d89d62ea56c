#include "backends/vulkan/printer/matrices.h"

#include "kiln/support/text.h"

namespace kiln::vulkan {
namespace {

// In these templates, # stands for the tile's name, and $0, $1, ... for the operands.

// The subgroups form a grid whose cells are as square as can be, since each loads the matrices along its two
// sides. One that hangs over the tile's edge repeats the last matrix, and does not store it.
constexpr const char* sharing = R"(const int skew# = subgroups * rows# / columns#;
const int wanted# = skew# >= 32 ? 8 : skew# >= 8 ? 4 : skew# >= 2 ? 2 : 1;
const int groupsDown# = wanted# < subgroups ? wanted# : subgroups, groupsAcross# = subgroups / groupsDown#;
const int down# = (rows# / matrixRows + groupsDown# - 1) / groupsDown#;
const int across# = (columns# / matrixColumns + groupsAcross# - 1) / groupsAcross#;
const int overhang# = down# * groupsDown# * matrixRows - rows# + across# * groupsAcross# * matrixColumns - columns#;
int row#(int i) { return (int(gl_SubgroupID) / groupsAcross# * down# + i) * matrixRows; }
int column#(int j) { return (int(gl_SubgroupID) % groupsAcross# * across# + j) * matrixColumns; })";

constexpr const char* clear = R"(Sums $0[down# * across#];
[[unroll]] for (int i = 0; i < down# * across#; ++i) $0[i] = Sums(0.0);)";

constexpr const char* multiply = R"([[unroll]] for (int depth = 0; depth < $3; depth += matrixDepth) {
  coopmat<float16_t, gl_ScopeSubgroup, matrixRows, matrixDepth, gl_MatrixUseA> left[down#];
  [[unroll]] for (int i = 0; i < down#; ++i) {
    int line = overhang# == 0 ? row#(i) : min(row#(i), rows# - matrixRows);
    coopMatLoad(left[i], $1, line * $2 + depth / 8, $2, gl_CooperativeMatrixLayoutRowMajor);
  }
  [[unroll]] for (int j = 0; j < across#; ++j) {
    coopmat<float16_t, gl_ScopeSubgroup, matrixDepth, matrixColumns, gl_MatrixUseB> right;
    int line = rows# + (overhang# == 0 ? column#(j) : min(column#(j), columns# - matrixColumns));
    coopMatLoad(right, $1, line * $2 + depth / 8, $2, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (int i = 0; i < down#; ++i) $0[i * across# + j] = coopMatMulAdd(left[i], right, $0[i * across# + j]);
  }
})";

constexpr const char* store = R"([[unroll]] for (int i = 0; i < down#; ++i) {
  int line = row#(i) - $3;
  [[unroll]] for (int j = 0; j < across#; ++j) {
    if (uint(line) < $4 && (overhang# == 0 || column#(j) < columns#))
      coopMatStore($0[i * across# + j], $1, line * $2 + column#(j) / 4, $2, gl_CooperativeMatrixLayoutRowMajor);
  }
})";

std::string filled(std::string_view pattern, const std::string& tile,
                   const std::vector<std::string>& operands) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i)
    text += pattern[i] == '#'   ? tile
            : pattern[i] == '$' ? operands[pattern[++i] - '0']
                                : std::string{pattern[i]};
  return text;
}

void declareMatrices(Declarations& declarations) {
  for (const char* name :
       {"GL_KHR_cooperative_matrix", "GL_KHR_memory_scope_semantics", "GL_KHR_shader_subgroup_basic",
        "GL_EXT_control_flow_attributes", "GL_EXT_shader_explicit_arithmetic_types_float16"}) {
    declarations.extension(name);
  }
  int number = 0;
  for (const char* constant : {"matrixRows = 16", "matrixColumns = 16", "matrixDepth = 16", "subgroups = 1"})
    declarations.global(concat("layout(constant_id = ", number++, ") const int ", constant, ';'));
  declarations.global(
      "#define Sums coopmat<float, gl_ScopeSubgroup, matrixRows, matrixColumns, gl_MatrixUseAccumulator>");
}

}  // namespace

std::string matrixStatements(shader::Op op, const std::array<int64_t, 2>& tile,
                             const std::vector<std::string>& operands, Declarations& declarations) {
  const std::string name = concat(tile[0], 'x', tile[1]);
  if (op != shader::Op::MatrixClear)
    return filled(op == shader::Op::MatrixMultiply ? multiply : store, name, operands);
  declareMatrices(declarations);
  declarations.global(concat("const int rows", name, " = ", tile[0], ", columns", name, " = ", tile[1], ';'));
  declarations.global(filled(sharing, name, {}));
  return filled(clear, name, operands);
}

}  // namespace kiln::vulkan
