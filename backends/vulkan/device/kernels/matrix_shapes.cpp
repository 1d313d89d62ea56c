#include "backends/vulkan/device/kernels/matrix_shapes.h"

#include <algorithm>

#include "lib/runtime/system.h"

namespace kiln::runtime::vulkan {

std::vector<MatrixShape> findMatrixShapes([[maybe_unused]] const Adapter& adapter) {
  std::vector<MatrixShape> shapes;
#ifdef VK_KHR_cooperative_matrix
  const std::set<std::string>& features = adapter.offer.features;
  if (isSetInEnvironment("KILN_NO_COOPERATIVE_MATRICES") || !features.contains("cooperativeMatrix") ||
      !features.contains("computeFullSubgroups"))
    return shapes;
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      adapter.api->vkGetInstanceProcAddr(adapter.api->instance,
                                         "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  uint32_t count = 0;
  if (!list || list(adapter.handle, &count, nullptr) != VK_SUCCESS) return shapes;
  std::vector all(count, structure<VkCooperativeMatrixPropertiesKHR>(
                             VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  if (list(adapter.handle, &count, all.data()) != VK_SUCCESS) return shapes;
  for (const VkCooperativeMatrixPropertiesKHR& kind : all) {
    if (kind.scope == VK_SCOPE_SUBGROUP_KHR && kind.saturatingAccumulation == VK_FALSE &&
        kind.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && kind.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        kind.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && kind.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR) {
      shapes.push_back({kind.MSize, kind.NSize, kind.KSize});
    }
  }
  std::ranges::stable_sort(shapes, std::greater(),
                           [](const MatrixShape& shape) { return shape[0] * shape[1] * shape[2]; });
#endif
  return shapes;
}

std::optional<std::array<uint32_t, 4>> specialise(const MatrixCode& code, const Adapter& adapter) {
  const int64_t subgroupSize = adapter.offer.subgroupSize;
  if (subgroupSize == 0 || code.workgroupSize % subgroupSize != 0 ||
      !code.needs.lackingIn(adapter.offer).empty())
    return std::nullopt;
  const auto subgroups = static_cast<uint32_t>(code.workgroupSize / subgroupSize);
  for (const MatrixShape& shape : adapter.matrixShapes) {
    const auto divides = [](int64_t side, int64_t whole) { return side > 0 && whole % side == 0; };
    if (std::ranges::equal(shape, code.tile, divides)) return {{shape[0], shape[1], shape[2], subgroups}};
  }
  return std::nullopt;
}

}  // namespace kiln::runtime::vulkan
