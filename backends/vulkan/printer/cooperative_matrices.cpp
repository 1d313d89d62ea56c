#include "backends/vulkan/printer/cooperative_matrices.h"

namespace kiln::vulkan {
namespace {

constexpr const char* sumType =
    "coopmat<float, gl_ScopeSubgroup, matrixRows, matrixColumns, gl_MatrixUseAccumulator>";

/// Visits this subgroup's matrices, with `row` and `column` at the corner of the one whose sum is
/// `sums[owned]`.
void forEachMatrix(Shader& shader, const std::function<void()>& visit) {
  shader.open("[[unroll]] for (int owned = 0; owned < matricesEach; ++owned)");
  shader.line("int matrix = int(gl_SubgroupID) * matricesEach + owned;");
  shader.line(
      "int row = matrix / matricesAcross * matrixRows, column = matrix % matricesAcross * matrixColumns;");
  shader.open("if (matrices % subgroups == 0 || matrix < matrices)");
  visit();
  shader.close();
  shader.close();
}

}  // namespace

void declareMatrixSums(Shader& shader, const SharedTile& left, const SharedTile& right) {
  for (const char* name :
       {"GL_KHR_cooperative_matrix", "GL_KHR_memory_scope_semantics", "GL_KHR_shader_subgroup_basic",
        "GL_EXT_control_flow_attributes", "GL_EXT_shader_explicit_arithmetic_types_float16"}) {
    shader.extension(name);
  }
  int number = 0;
  for (const char* constant : {"matrixRows = 16", "matrixColumns = 16", "matrixDepth = 16", "subgroups = 1"})
    shader.global(concat("layout(constant_id = ", number++, ") const int ", constant, ';'));
  shader.global(concat("const int matricesAcross = ", right.size, " / matrixColumns;"));
  shader.global(concat("const int matrices = ", left.size, " / matrixRows * matricesAcross;"));
  shader.global("const int matricesEach = (matrices + subgroups - 1) / subgroups;");
  shader.line(sumType, " sums[matricesEach];");
  forEachMatrix(shader, [&] { shader.line("sums[owned] = ", sumType, "(0.0);"); });
}

void multiplyMatrices(Shader& shader, const SharedTile& left, const SharedTile& right, int64_t steps) {
  shader.open(concat("[[unroll]] for (int depth = 0; depth < ", steps, "; depth += matrixDepth)"));
  forEachMatrix(shader, [&] {
    shader.line("coopmat<float16_t, gl_ScopeSubgroup, matrixRows, matrixDepth, gl_MatrixUseA> left;");
    shader.line("coopmat<float16_t, gl_ScopeSubgroup, matrixDepth, matrixColumns, gl_MatrixUseB> right;");
    shader.line("coopMatLoad(left, ", left.name, ", depth * ", left.pitch, " + row, ", left.pitch,
                ", gl_CooperativeMatrixLayoutColumnMajor);");
    shader.line("coopMatLoad(right, ", right.name, ", depth * ", right.pitch, " + column, ", right.pitch,
                ", gl_CooperativeMatrixLayoutRowMajor);");
    shader.line("sums[owned] = coopMatMulAdd(left, right, sums[owned]);");
  });
  shader.close();
}

std::string storeMatrixSums(Shader& shader, const SharedTile& left, const SharedTile& right) {
  // Which invocation holds which element of a matrix is the driver's secret, and an epilogue needs to know.
  std::string results = shader.sharedArray("float", left.size * right.size);
  forEachMatrix(shader, [&] {
    shader.line("coopMatStore(sums[owned], ", results, ", row * ", right.size, " + column, ", right.size,
                ", gl_CooperativeMatrixLayoutRowMajor);");
  });
  shader.line("barrier();");
  return results;
}

}  // namespace kiln::vulkan
