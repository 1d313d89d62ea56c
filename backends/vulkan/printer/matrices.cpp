#include "backends/vulkan/printer/matrices.h"

#include "kiln/support/text.h"

namespace kiln::vulkan {
namespace {

constexpr const char* sumType =
    "coopmat<float, gl_ScopeSubgroup, matrixRows, matrixColumns, gl_MatrixUseAccumulator>";

/// Runs `body` for each of this subgroup's matrices, with `row` and `column` at the corner of the one whose
/// sum is `sums[owned]`.
std::string forEachMatrix(const std::string& body) {
  return concat(R"([[unroll]] for (int owned = 0; owned < matricesEach; ++owned) {
  int matrix = int(gl_SubgroupID) * matricesEach + owned;
  int row = matrix / matricesAcross * matrixRows, column = matrix % matricesAcross * matrixColumns;
  if (matrices % subgroups == 0 || matrix < matrices) {
    )",
                body, "\n  }\n}");
}

std::string clear(const std::string& rows, const std::string& columns, Declarations& declarations) {
  for (const char* name :
       {"GL_KHR_cooperative_matrix", "GL_KHR_memory_scope_semantics", "GL_KHR_shader_subgroup_basic",
        "GL_EXT_control_flow_attributes", "GL_EXT_shader_explicit_arithmetic_types_float16"}) {
    declarations.extension(name);
  }
  int number = 0;
  for (const char* constant : {"matrixRows = 16", "matrixColumns = 16", "matrixDepth = 16", "subgroups = 1"})
    declarations.global(concat("layout(constant_id = ", number++, ") const int ", constant, ';'));
  declarations.global(concat("const int matricesAcross = ", columns, " / matrixColumns;"));
  declarations.global(concat("const int matrices = ", rows, " / matrixRows * matricesAcross;"));
  declarations.global("const int matricesEach = (matrices + subgroups - 1) / subgroups;");
  return concat(sumType, " sums[matricesEach];\n",
                forEachMatrix(concat("sums[owned] = ", sumType, "(0.0);")));
}

std::string multiply(const std::vector<std::string>& x) {
  const std::string step =
      concat("coopmat<float16_t, gl_ScopeSubgroup, matrixRows, matrixDepth, gl_MatrixUseA> left;\n",
             "    coopmat<float16_t, gl_ScopeSubgroup, matrixDepth, matrixColumns, gl_MatrixUseB> right;\n",
             "    coopMatLoad(left, ", x[0], ", depth * ", x[1], " + row, ", x[1],
             ", gl_CooperativeMatrixLayoutColumnMajor);\n", "    coopMatLoad(right, ", x[2], ", depth * ",
             x[3], " + column, ", x[3], ", gl_CooperativeMatrixLayoutRowMajor);\n",
             "    sums[owned] = coopMatMulAdd(left, right, sums[owned]);");
  return concat("[[unroll]] for (int depth = 0; depth < ", x[4], "; depth += matrixDepth)\n",
                forEachMatrix(step));
}

}  // namespace

std::string matrixStatements(shader::Op op, const std::vector<std::string>& operands,
                             Declarations& declarations) {
  if (op == shader::Op::MatrixClear) return clear(operands[0], operands[1], declarations);
  if (op == shader::Op::MatrixMultiply) return multiply(operands);
  return forEachMatrix(concat("coopMatStore(sums[owned], ", operands[0], ", row * ", operands[1],
                              " + column, ", operands[1], ", gl_CooperativeMatrixLayoutRowMajor);"));
}

}  // namespace kiln::vulkan
