// The product of two tiles in shared memory by VK_KHR_cooperative_matrix. The shape of a matrix and the
// number of subgroups are specialisation constants, so one shader serves every device. See `MatrixCode`.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::vulkan {

/// `size` rows or columns for each step of the reduction, with the steps `pitch` elements apart.
struct SharedTile {
  std::string name;
  int64_t size = 0;
  int64_t pitch = 0;
};

void declareMatrixSums(Shader& shader, const SharedTile& left, const SharedTile& right);
/// The tiles hold float16, and the sums are float32.
void multiplyMatrices(Shader& shader, const SharedTile& left, const SharedTile& right, int64_t steps);
/// Returns the shared array that then holds the sums, row by row.
std::string storeMatrixSums(Shader& shader, const SharedTile& left, const SharedTile& right);

}  // namespace kiln::vulkan
