// Rewrites a shader to do what Vulkan allows a GPU to do with it, and lavapipe does not:
//  - a division is a multiplication by the reciprocal, and a fused multiply-add rounds twice;
//  - the built-in functions are nearly as far off as they may be;
//  - unless the shader asks for NaN and infinity, tests for them fail and comparisons do not keep their
//  order.
// lavapipe already flushes denormals, and regroups arithmetic that is not marked precise.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

std::vector<uint32_t> rewriteHostilely(std::span<const uint32_t> module);
