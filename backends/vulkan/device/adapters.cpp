#include "backends/vulkan/device/adapters.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "backends/vulkan/device/device_features.h"
#include "kiln/support/error.h"
#include "lib/runtime/llvmpipe.h"
#include "lib/runtime/system/system.h"

namespace kiln::runtime::vulkan {
namespace {

/// Takes the family `wanted` if it is given, and otherwise prefers one that an application can also draw
/// with.
bool findQueue(Adapter& adapter, std::optional<uint32_t> wanted) {
  uint32_t count = 0;
  adapter.api->vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  adapter.api->vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  constexpr VkQueueFlags compute = VK_QUEUE_COMPUTE_BIT;
  for (const VkQueueFlags flags : {compute | VK_QUEUE_GRAPHICS_BIT, compute}) {
    for (uint32_t family = 0; family < count; ++family) {
      if ((families[family].queueFlags & flags) != flags || wanted.value_or(family) != family) continue;
      adapter.queueFamily = family;
      adapter.timestampBits = families[family].timestampValidBits;
      adapter.hasTimestamps = adapter.timestampBits > 0;
      return true;
    }
  }
  return false;
}

void readProperties(const Adapter& adapter, void* chain) {
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, chain, {}};
  adapter.api->vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
}

void identifyDriver(Adapter& adapter) {
  const std::set<std::string> extensions = extensionsOf(*adapter.api, adapter.handle);
  auto driver =
      structure<VkPhysicalDeviceDriverProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  if (adapter.properties.apiVersion >= VK_API_VERSION_1_2 ||
      extensions.contains(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME))
    readProperties(adapter, &driver);
  auto subgroups = structure<VkPhysicalDeviceSubgroupSizeControlPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT);
  if (extensions.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) readProperties(adapter, &subgroups);
  auto dots = structure<VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR);
  if (extensions.contains(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) readProperties(adapter, &dots);
  adapter.driver = trim(concat(driver.driverName, ' ', driver.driverInfo));
  adapter.identity = {
      adapter.properties.vendorID, static_cast<uint32_t>(driver.driverID), subgroups.minSubgroupSize,
      dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE, llvmpipeRelease(adapter)};
}

/// The bit widths of the floats whose special values the device can keep. It must have float controls.
std::vector<uint32_t> findPreservedWidths(const Adapter& adapter) {
  auto controls = structure<VkPhysicalDeviceFloatControlsProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  readProperties(adapter, &controls);
  std::vector<uint32_t> widths;
  if (controls.shaderSignedZeroInfNanPreserveFloat16 != VK_FALSE) widths.push_back(16);
  if (controls.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE) widths.push_back(32);
  if (controls.shaderSignedZeroInfNanPreserveFloat64 != VK_FALSE) widths.push_back(64);
  return widths;
}

/// The cooperative matrices with float16 operands and float32 sums, the largest first. This needs the offer.
std::vector<MatrixShape> findMatrixShapes([[maybe_unused]] const Adapter& adapter) {
  std::vector<MatrixShape> shapes;
#ifdef VK_KHR_cooperative_matrix
  const std::set<std::string>& features = adapter.offer.features;
  if (isSetInEnvironment("KILN_NO_COOPERATIVE_MATRICES") || !features.contains("cooperativeMatrix") ||
      !features.contains("computeFullSubgroups") || adapter.has(Quirk::BrokenMatrices) ||
      adapter.has(Quirk::SlowMatrices))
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

void readOffer(Adapter& adapter, std::set<std::string> features) {
  auto subgroups =
      structure<VkPhysicalDeviceSubgroupProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  auto memory = structure<VkPhysicalDeviceMaintenance3Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  subgroups.pNext = &memory;
  readProperties(adapter, &subgroups);
  adapter.name = adapter.properties.deviceName;
  constexpr std::array kinds{"other", "integrated", "discrete", "virtual", "cpu"};  // by VkPhysicalDeviceType
  if (const size_t type = adapter.properties.deviceType; type < kinds.size()) adapter.kind = kinds[type];
  identifyDriver(adapter);
  adapter.canReplay = true;
  adapter.sharesHostMemory = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
                             adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  adapter.workPerSubmission = safeWorkFor(adapter.kind);
  adapter.largestAllocation = memory.maxMemoryAllocationSize;

  const VkPhysicalDeviceLimits& has = adapter.properties.limits;
  features.merge(subgroupFeatures(subgroups));
  adapter.featureList = join(features, " ");
  adapter.offer = {std::move(features),
                   {{"maxComputeSharedMemorySize", has.maxComputeSharedMemorySize},
                    {"maxComputeWorkGroupInvocations",
                     std::min({has.maxComputeWorkGroupInvocations, has.maxComputeWorkGroupSize[0],
                               has.maxComputeWorkGroupSize[1]})},
                    {"maxComputeWorkGroupSize[2]", has.maxComputeWorkGroupSize[2]},
                    {"maxPerStageDescriptorStorageBuffers", has.maxPerStageDescriptorStorageBuffers},
                    {"maxPushConstantsSize", has.maxPushConstantsSize},
                    {"maxStorageBufferRange", has.maxStorageBufferRange},
                    {"spirvMinorVersion", adapter.properties.apiVersion >= VK_API_VERSION_1_2 ? 5 : 3}},
                   subgroups.subgroupSize};
  adapter.matrixShapes = findMatrixShapes(adapter);

  std::vector<std::string> targets;
  for (const Target& target : allTargets()) {
    if (target.isForSoftware && adapter.has(Quirk::SlowSoftwareKernels)) {
      adapter.lacksByTarget[target.name] = concat(
          "a recent compiler (Mesa ", adapter.identity.lavapipeRelease, " would take minutes to start)");
    } else if ((!target.isForSoftware || adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) &&
               target.offer.lackingIn(adapter.offer).empty()) {
      targets.push_back(target.name);
    }
  }
  adapter.targetList = join(targets, " ");
}

bool hasFloatControls(std::span<const char* const> extensions) {
  return std::ranges::count(extensions, std::string_view(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) > 0;
}

bool isInChain(const void* chain, VkStructureType type) {
  const auto* link = static_cast<const VkBaseInStructure*>(chain);
  while (link && link->sType != type) link = link->pNext;
  return link != nullptr;
}

bool hasInstanceExtension(PFN_vkGetInstanceProcAddr find, std::string_view name) {
  const auto list = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find(nullptr, "vkEnumerateInstanceExtensionProperties"));
  uint32_t count = 0;
  if (list(nullptr, &count, nullptr) != VK_SUCCESS) return false;
  std::vector<VkExtensionProperties> all(count);
  return list(nullptr, &count, all.data()) == VK_SUCCESS &&
         std::ranges::any_of(all,
                             [&](const VkExtensionProperties& one) { return one.extensionName == name; });
}

/// Adds the devices of `driver` alone if it is given, and otherwise of the drivers that the loader finds.
/// The instance is never destroyed, since devices may be opened until the process ends.
void addAdapters(void* loader, void* driver, std::vector<Adapter>& adapters) {
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(findSymbol(loader, "vkGetInstanceProcAddr"));
  if (!find) return;
  auto application = structure<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "kiln";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = structure<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  // The loader hides drivers such as MoltenVK from an instance that does not ask for them.
  const char* extension = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  info.ppEnabledExtensionNames = &extension;
  if (!driver && hasInstanceExtension(find, extension)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
  }

#ifdef VK_LUNARG_direct_driver_loading  // the headers of an older SDK build a runtime with no fallback
  auto entry =
      structure<VkDirectDriverLoadingInfoLUNARG>(VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_INFO_LUNARG);
  const VkDirectDriverLoadingListLUNARG list{VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_LIST_LUNARG, nullptr,
                                             VK_DIRECT_DRIVER_LOADING_MODE_EXCLUSIVE_LUNARG, 1, &entry};
  if (driver) {
    entry.pfnGetInstanceProcAddr =
        reinterpret_cast<PFN_vkGetInstanceProcAddrLUNARG>(findSymbol(driver, "vk_icdGetInstanceProcAddr"));
    info.pNext = &list;
    info.enabledExtensionCount = 1;
    extension = VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME;
  }
#else
  if (driver) return;
#endif
  VkInstance instance = VK_NULL_HANDLE;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  if (create(&info, nullptr, &instance) != VK_SUCCESS) return;

  const auto api = std::make_shared<const VulkanApi>(find, instance);
  uint32_t count = 0;
  if (api->vkEnumeratePhysicalDevices(instance, &count, nullptr) != VK_SUCCESS) return;
  std::vector<VkPhysicalDevice> handles(count);
  if (api->vkEnumeratePhysicalDevices(instance, &count, handles.data()) != VK_SUCCESS) return;
  for (VkPhysicalDevice handle : handles) {
    Adapter adapter;
    adapter.api = api;
    adapter.handle = handle;
    adapter.isFallback = driver != nullptr;
    api->vkGetPhysicalDeviceProperties(handle, &adapter.properties);
    if (adapter.properties.apiVersion < VK_API_VERSION_1_1 || !findQueue(adapter, std::nullopt)) continue;
    const FeatureChain chain(*api, handle, adapter.properties.apiVersion);
    readOffer(adapter, featuresIn(&chain.core));
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_2 || hasFloatControls(chain.extensions))
      adapter.preservedWidths = findPreservedWidths(adapter);
    adapters.push_back(std::move(adapter));
  }
}

int rankOf(const Adapter& adapter) {
  switch (adapter.properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 0;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 1;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return 2;
    default: return adapter.isFallback ? 3 : 4;
  }
}

std::vector<Adapter> findAdapters() {
  std::vector<Adapter> adapters;
  const std::vector<const char*> names = vulkanLoaderNames();
  void* loader = nullptr;
  for (const auto open : {openLibrary, openCompanionLibrary}) {
    for (size_t i = 0; i < names.size() && !loader; ++i) loader = open(names[i]);
  }
  addAdapters(loader, nullptr, adapters);

  if (!areVulkanDriversChosen()) {
    if (void* lavapipe = openCompanionLibrary("libvulkan_lvp.so"))
      addAdapters(openCompanionLibrary(names[0]), lavapipe, adapters);
  }
  std::ranges::stable_sort(adapters, {}, rankOf);
  return adapters;
}

}  // namespace

Adapter adoptedAdapter(const kiln_vulkan_device& handles, const VkDeviceCreateInfo* creation) {
  if (!handles.get_instance_proc_addr || !handles.instance || !handles.physical_device || !handles.device ||
      !handles.queue) {
    throw UsageError("one of the Vulkan handles is NULL");
  }
  VulkanApi api(handles.get_instance_proc_addr, handles.instance);
  for (uint32_t i = 0; creation && i < creation->enabledExtensionCount; ++i) {
    if (std::strcmp(creation->ppEnabledExtensionNames[i], VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME) == 0)
      api.useAddressExtension();
  }
  Adapter adapter;
  adapter.api = std::make_shared<const VulkanApi>(api);
  adapter.handle = handles.physical_device;
  adapter.isAdopted = true;
  api.vkGetPhysicalDeviceProperties(adapter.handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_1 || !api.vkGetPhysicalDeviceProperties2)
    throw UsageError("the instance and the device must be of Vulkan 1.1 or later");
  if (!findQueue(adapter, handles.queue_family))
    throw UsageError("the queue family ", handles.queue_family, " cannot compute");
  readOffer(adapter, creation ? featuresEnabledBy(*creation) : std::set<std::string>());
  // Float controls are part of Vulkan 1.2, but the application's instance may be older than its device.
  if (creation && (hasFloatControls({creation->ppEnabledExtensionNames, creation->enabledExtensionCount}) ||
                   isInChain(creation->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)))
    adapter.preservedWidths = findPreservedWidths(adapter);
  return adapter;
}

const std::vector<Adapter>& allAdapters() {
  static const std::vector<Adapter> adapters = findAdapters();
  return adapters;
}

}  // namespace kiln::runtime::vulkan
