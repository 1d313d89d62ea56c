#include "backends/vulkan/device/device_features.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

namespace kiln::runtime::vulkan {
namespace {

struct Feature {
  VkStructureType home;
  size_t offset;
  const char* name;
};

// clang-format off
#define KILN_CORE(name) \
  Feature{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, offsetof(VkPhysicalDeviceFeatures2, features.name), #name}
#define KILN_IN(TYPE, Structure, name) \
  Feature{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE, offsetof(VkPhysicalDevice##Structure, name), #name}
// An application may enable these through the structure of the version or through that of the extension.
#define KILN_1_1(TYPE, Structure, name) KILN_IN(VULKAN_1_1_FEATURES, Vulkan11Features, name), KILN_IN(TYPE, Structure, name)
#define KILN_1_2(TYPE, Structure, name) KILN_IN(VULKAN_1_2_FEATURES, Vulkan12Features, name), KILN_IN(TYPE, Structure, name)
#define KILN_ATOMIC(name) KILN_IN(SHADER_ATOMIC_FLOAT_FEATURES_EXT, ShaderAtomicFloatFeaturesEXT, name)
#define KILN_ATOMIC_2(name) KILN_IN(SHADER_ATOMIC_FLOAT_2_FEATURES_EXT, ShaderAtomicFloat2FeaturesEXT, name)

constexpr std::array features{
    KILN_CORE(shaderFloat64), KILN_CORE(shaderInt16), KILN_CORE(shaderInt64),
    KILN_1_1(16BIT_STORAGE_FEATURES, 16BitStorageFeatures, storageBuffer16BitAccess),
    KILN_1_1(16BIT_STORAGE_FEATURES, 16BitStorageFeatures, uniformAndStorageBuffer16BitAccess),
    KILN_1_1(VARIABLE_POINTERS_FEATURES, VariablePointersFeatures, variablePointers),
    KILN_1_1(VARIABLE_POINTERS_FEATURES, VariablePointersFeatures, variablePointersStorageBuffer),
    KILN_1_2(8BIT_STORAGE_FEATURES, 8BitStorageFeatures, storageBuffer8BitAccess),
    KILN_1_2(8BIT_STORAGE_FEATURES, 8BitStorageFeatures, uniformAndStorageBuffer8BitAccess),
    KILN_1_2(BUFFER_DEVICE_ADDRESS_FEATURES, BufferDeviceAddressFeatures, bufferDeviceAddress),
    KILN_1_2(SHADER_ATOMIC_INT64_FEATURES, ShaderAtomicInt64Features, shaderBufferInt64Atomics),
    KILN_1_2(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderFloat16),
    KILN_1_2(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderInt8),
    KILN_1_2(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModel),
    KILN_1_2(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModelDeviceScope),
    KILN_IN(SUBGROUP_SIZE_CONTROL_FEATURES_EXT, SubgroupSizeControlFeaturesEXT, computeFullSubgroups),
    KILN_IN(SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, ShaderIntegerDotProductFeaturesKHR, shaderIntegerDotProduct),
#ifdef VK_KHR_cooperative_matrix
    KILN_IN(VULKAN_1_3_FEATURES, Vulkan13Features, computeFullSubgroups),
    KILN_IN(COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix),
#endif
    KILN_ATOMIC(shaderBufferFloat32Atomics), KILN_ATOMIC(shaderBufferFloat32AtomicAdd),
    KILN_ATOMIC(shaderSharedFloat32AtomicAdd), KILN_ATOMIC(shaderBufferFloat64AtomicAdd),
    KILN_ATOMIC_2(shaderBufferFloat16AtomicAdd), KILN_ATOMIC_2(shaderBufferFloat16AtomicMinMax),
    KILN_ATOMIC_2(shaderBufferFloat32AtomicMinMax), KILN_ATOMIC_2(shaderBufferFloat64AtomicMinMax)};
// clang-format on

/// Some features that kiln does not use, such as robust buffer access, cost time.
template <typename Structure>
void keepOnlyKnown(Structure& link) {
  auto kept = structure<Structure>(link.sType);
  kept.pNext = link.pNext;
  for (const Feature& feature : features) {
    if (feature.home != link.sType) continue;
    std::memcpy(reinterpret_cast<char*>(&kept) + feature.offset,
                reinterpret_cast<const char*>(&link) + feature.offset, sizeof(VkBool32));
  }
  link = kept;
}

}  // namespace

std::set<std::string> extensionsOf(const VulkanApi& api, VkPhysicalDevice device) {
  uint32_t count = 0;
  check(api.vkEnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr), "list extensions");
  std::vector<VkExtensionProperties> extensions(count);
  check(api.vkEnumerateDeviceExtensionProperties(device, nullptr, &count, extensions.data()),
        "list extensions");
  std::set<std::string> names;
  for (const VkExtensionProperties& extension : extensions) names.insert(extension.extensionName);
  return names;
}

FeatureChain::FeatureChain(const VulkanApi& api, VkPhysicalDevice device, uint32_t apiVersion) {
  core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  const auto link = [&](auto& next, VkStructureType type) {
    next.sType = type;
    next.pNext = core.pNext;
    core.pNext = &next;
  };
  const std::set<std::string> available = extensionsOf(api, device);
  const auto enable = [&](const char* name) {
    return available.contains(name) && extensions.emplace_back(name) != nullptr;
  };
  if (apiVersion >= VK_API_VERSION_1_2) {
    link(version11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
    link(version12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  } else {
    link(storage16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
    link(pointers, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VARIABLE_POINTERS_FEATURES);
    if (enable(VK_KHR_8BIT_STORAGE_EXTENSION_NAME))
      link(storage8, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES);
    if (enable(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
      link(smallTypes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
  }
  // A device that has this extension must be opened with it. Its name is only in Vulkan's beta header.
  enable("VK_KHR_portability_subset");
  if (enable(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
    link(dotProducts, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR);
  if (enable(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME))
    link(atomicFloats, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT);
  if (enable(VK_EXT_SHADER_ATOMIC_FLOAT_2_EXTENSION_NAME))
    link(moreAtomicFloats, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_2_FEATURES_EXT);
#ifdef VK_KHR_cooperative_matrix
  if (apiVersion >= VK_API_VERSION_1_2 && enable(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    link(matrices, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    if (enable(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
      link(subgroupSizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
  }
#endif
  enable(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  enable(VK_KHR_SHADER_NON_SEMANTIC_INFO_EXTENSION_NAME);
  api.vkGetPhysicalDeviceFeatures2(device, &core);
  keepOnlyKnown(core);
  keepOnlyKnown(version11);
  keepOnlyKnown(version12);
  keepOnlyKnown(storage16);
  keepOnlyKnown(storage8);
  keepOnlyKnown(atomicFloats);
  keepOnlyKnown(moreAtomicFloats);
  keepOnlyKnown(subgroupSizes);
#ifdef VK_KHR_cooperative_matrix
  keepOnlyKnown(matrices);
#endif
  // The memory model without device scope would forbid atomics on buffers.
  version12.vulkanMemoryModel &= version12.vulkanMemoryModelDeviceScope;
}

std::set<std::string> featuresIn(const void* chain) {
  std::set<std::string> names;
  while (chain) {
    VkBaseInStructure link;
    std::memcpy(&link, chain, sizeof link);
    for (const Feature& feature : features) {
      VkBool32 isOn = VK_FALSE;
      if (feature.home == link.sType)
        std::memcpy(&isOn, static_cast<const char*>(chain) + feature.offset, sizeof isOn);
      if (isOn != VK_FALSE) names.insert(feature.name);
    }
    chain = link.pNext;
  }
  return names;
}

std::set<std::string> featuresEnabledBy(const VkDeviceCreateInfo& creation) {
  auto core = structure<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  core.pNext = const_cast<void*>(creation.pNext);
  if (creation.pEnabledFeatures) core.features = *creation.pEnabledFeatures;
  return featuresIn(&core);
}

std::set<std::string> subgroupFeatures(const VkPhysicalDeviceSubgroupProperties& subgroups) {
  // In the order of their bits.
  constexpr std::array names{"subgroupBasic",     "subgroupVote",    "subgroupArithmetic",
                             "subgroupBallot",    "subgroupShuffle", "subgroupShuffleRelative",
                             "subgroupClustered", "subgroupQuad"};
  std::set<std::string> result;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((subgroups.supportedOperations >> bit & 1U) != 0) result.insert(names[bit]);
  }
  return result;
}

}  // namespace kiln::runtime::vulkan
