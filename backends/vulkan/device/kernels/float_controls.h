// Unless a shader asks otherwise, a driver may assume that no float is NaN, infinite or minus zero. Not every
// device can be asked, so the request is added when a kernel is loaded, and one bundle serves them all.
#pragma once

#include <cstdint>
#include <vector>

namespace kiln::runtime::vulkan {

/// Makes a SPIR-V module ask for the special values of floats of those bit widths to be kept.
void requestSpecialValues(std::vector<uint32_t>& module, const std::vector<uint32_t>& widths);

}  // namespace kiln::runtime::vulkan
