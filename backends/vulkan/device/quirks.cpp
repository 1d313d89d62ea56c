// The rows about GPUs follow what ncnn and ggml have found. None has been confirmed with kiln's own kernels.
#include "backends/vulkan/device/quirks.h"

#include <algorithm>
#include <array>

#include "backends/vulkan/device/vulkan_api.h"
#include "lib/runtime/llvmpipe.h"

namespace kiln::runtime::vulkan {
namespace {

constexpr uint32_t amd = 0x1002;
constexpr uint32_t intel = 0x8086;
constexpr uint32_t qualcomm = 0x5143;

struct Rule {
  Quirk quirk;
  bool (*applies)(const DriverIdentity&);
};

constexpr std::array<Rule, 7> rules{{
    // This holds for Qualcomm's own driver and for Turnip.
    {Quirk::BrokenMatrices, [](const DriverIdentity& it) { return it.vendor == qualcomm; }},
    // AMD's own drivers offer matrices before RDNA3, which is also the first to have these dot products.
    {Quirk::SlowMatrices,
     [](const DriverIdentity& it) {
       return it.vendor == amd && it.driver != VK_DRIVER_ID_MESA_RADV && !it.hasMixedSignDotProducts;
     }},
    // Xe2 is the first generation that has no subgroups of 8.
    {Quirk::SlowMatrices,
     [](const DriverIdentity& it) { return it.vendor == intel && it.smallestSubgroup < 16; }},
    {Quirk::CutsLoopsShort, [](const DriverIdentity& it) { return cutsLoopsShort(it.lavapipeRelease); }},
    {Quirk::CrowdsWorkers, [](const DriverIdentity& it) { return it.lavapipeRelease > 0; }},
    {Quirk::MapsEachSet, [](const DriverIdentity& it) { return it.lavapipeRelease > 0; }},
    {Quirk::SlowSoftwareKernels,
     [](const DriverIdentity& it) { return it.lavapipeRelease > 0 && it.lavapipeRelease < 23; }},
}};

}  // namespace

bool DriverIdentity::has(Quirk quirk) const {
  return std::ranges::any_of(rules,
                             [&](const Rule& rule) { return rule.quirk == quirk && rule.applies(*this); });
}

}  // namespace kiln::runtime::vulkan
