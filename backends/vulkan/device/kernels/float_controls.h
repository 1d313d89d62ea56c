// Unless a shader asks otherwise, a driver may assume that no float is NaN, infinite or minus zero. Not every
// device can be asked, so the request is added when a kernel is loaded, and one bundle serves them all.
#pragma once

#include "backends/vulkan/device/adapters.h"

namespace kiln::runtime::vulkan {

/// The widths of float, in bits, whose special values the device can keep. It must have float controls.
std::vector<uint32_t> findPreservedWidths(const Adapter& adapter);

/// Makes a SPIR-V module ask for the special values of those widths to be kept.
void requestSpecialValues(std::vector<uint32_t>& module, const std::vector<uint32_t>& widths);

}  // namespace kiln::runtime::vulkan
