// The shapes of cooperative matrices that a device multiplies.
#pragma once

#include "backends/vulkan/device/adapters.h"

namespace kiln::runtime::vulkan {

/// Those with operands of float16 and sums of float32, the largest first. The offer must have been read.
std::vector<MatrixShape> findMatrixShapes(const Adapter& adapter);

/// The specialisation constants with which the device can run the code, if it can.
std::optional<std::array<uint32_t, 4>> specialise(const MatrixCode& code, const Adapter& adapter);

}  // namespace kiln::runtime::vulkan
