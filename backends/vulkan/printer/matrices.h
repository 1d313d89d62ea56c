// The matrix instructions in GLSL, by VK_KHR_cooperative_matrix. The shape of a matrix and the number of
// subgroups are specialisation constants, so one shader serves every device. See `SecondForm`.
#pragma once

#include "backends/vulkan/printer/declarations.h"

namespace kiln::vulkan {

/// The statements for `MatrixClear`, `MatrixMultiply` or `MatrixStore` on a tile of so many rows and columns.
/// The first of `operands` is the name of its sums.
std::string matrixStatements(shader::Op op, const std::array<int64_t, 2>& tile,
                             const std::vector<std::string>& operands, Declarations& declarations);

}  // namespace kiln::vulkan
