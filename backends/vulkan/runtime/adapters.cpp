#include "kiln/runtime/adapters.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

constexpr const char* loaderName = "libvulkan.so.1";

/// Opens a library in the folder "kiln" beside this one, where a build or a package may put a Vulkan loader
/// and lavapipe. Links are resolved first, so that the library finds its own dependencies.
void* openCompanion(const char* name) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&openCompanion), &self) == 0) return nullptr;
  const std::string_view path = self.dli_fname;
  const std::string link = concat(path.substr(0, path.rfind('/') + 1), "kiln/", name);
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(link.c_str(), nullptr), std::free);
  return resolved ? dlopen(resolved.get(), RTLD_NOW | RTLD_LOCAL) : nullptr;
}

bool findQueue(Adapter& adapter) {
  uint32_t count = 0;
  adapter.api->vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  adapter.api->vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  for (uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    adapter.queueFamily = family;
    adapter.hasTimestamps = families[family].timestampValidBits > 0;
    return true;
  }
  return false;
}

void readCapabilities(Adapter& adapter) {
  auto properties = structure<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  auto subgroups =
      structure<VkPhysicalDeviceSubgroupProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  auto memory = structure<VkPhysicalDeviceMaintenance3Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  auto driver =
      structure<VkPhysicalDeviceDriverProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  properties.pNext = &subgroups;
  subgroups.pNext = &memory;
  if (adapter.properties.apiVersion >= VK_API_VERSION_1_2) memory.pNext = &driver;
  adapter.api->vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
  adapter.driver = trim(concat(driver.driverName, ' ', driver.driverInfo));
  adapter.subgroupSize = subgroups.subgroupSize;
  adapter.largestAllocation = memory.maxMemoryAllocationSize;

  FeatureChain chain(adapter.properties);
  adapter.api->vkGetPhysicalDeviceFeatures2(adapter.handle, &chain.core);
  for (const auto& [name, flag] : chain.byName()) {
    if (*flag == VK_TRUE) adapter.features.insert(name);
  }
  if ((subgroups.supportedOperations & VK_SUBGROUP_FEATURE_BASIC_BIT) != 0)
    adapter.features.insert("subgroupBasic");
  if ((subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0)
    adapter.features.insert("subgroupShuffle");
  adapter.featureList = join(adapter.features, " ");
}

/// Adds the devices of `driver` alone if it is given, and otherwise of the drivers that the loader finds.
/// The instance is never destroyed, since devices may be opened until the process ends.
void addAdapters(void* loader, void* driver, std::vector<Adapter>& adapters) {
  const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr);
  if (!find) return;
  auto application = structure<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "kiln";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = structure<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  auto entry =
      structure<VkDirectDriverLoadingInfoLUNARG>(VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_INFO_LUNARG);
  const VkDirectDriverLoadingListLUNARG list{VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_LIST_LUNARG, nullptr,
                                             VK_DIRECT_DRIVER_LOADING_MODE_EXCLUSIVE_LUNARG, 1, &entry};
  const char* extension = VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME;
  if (driver) {
    entry.pfnGetInstanceProcAddr =
        reinterpret_cast<PFN_vkGetInstanceProcAddrLUNARG>(dlsym(driver, "vk_icdGetInstanceProcAddr"));
    info.pNext = &list;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &extension;
  }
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
    if (adapter.properties.apiVersion < VK_API_VERSION_1_1 || !findQueue(adapter)) continue;
    readCapabilities(adapter);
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
  void* loader = dlopen(loaderName, RTLD_NOW | RTLD_LOCAL);
  if (!loader) loader = dlopen("libvulkan.so", RTLD_NOW | RTLD_LOCAL);  // Android's name
  addAdapters(loader ? loader : openCompanion(loaderName), nullptr, adapters);

  const auto isSet = [](const char* name) { return std::getenv(name) && *std::getenv(name) != '\0'; };
  if (!isSet("VK_DRIVER_FILES") && !isSet("VK_ICD_FILENAMES")) {
    if (void* lavapipe = openCompanion("libvulkan_lvp.so"))
      addAdapters(openCompanion(loaderName), lavapipe, adapters);
  }
  std::ranges::stable_sort(adapters, {}, rankOf);
  return adapters;
}

}  // namespace

FeatureChain::FeatureChain(const VkPhysicalDeviceProperties& properties) {
  core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  version11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
  version12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
  version11.pNext = &version12;
  if (properties.apiVersion >= VK_API_VERSION_1_2) core.pNext = &version11;
}

std::map<std::string, VkBool32*> FeatureChain::byName() {
  return {{"bufferDeviceAddress", &version12.bufferDeviceAddress},
          {"shaderFloat16", &version12.shaderFloat16},
          {"shaderFloat64", &core.features.shaderFloat64},
          {"shaderInt16", &core.features.shaderInt16},
          {"shaderInt64", &core.features.shaderInt64},
          {"shaderInt8", &version12.shaderInt8},
          {"storageBuffer16BitAccess", &version11.storageBuffer16BitAccess},
          {"storageBuffer8BitAccess", &version12.storageBuffer8BitAccess}};
}

std::vector<std::string> Adapter::missing(const DeviceNeeds& needs) const {
  const VkPhysicalDeviceLimits& has = properties.limits;
  const std::map<std::string, int64_t> limits{
      {"maxComputeWorkGroupInvocations",
       std::min(has.maxComputeWorkGroupInvocations, has.maxComputeWorkGroupSize[0])},
      {"maxPerStageDescriptorStorageBuffers", has.maxPerStageDescriptorStorageBuffers},
      {"maxPushConstantsSize", has.maxPushConstantsSize}};
  std::vector<std::string> lacks;
  std::ranges::set_difference(needs.features, features, std::back_inserter(lacks));
  for (const auto& [name, least] : needs.limits) {
    if (!limits.contains(name) || limits.at(name) < least) lacks.push_back(concat(name, " of ", least));
  }
  if (needs.subgroupSize != 0 && std::cmp_not_equal(needs.subgroupSize, subgroupSize)) {
    lacks.push_back(concat("subgroups of ", needs.subgroupSize));
  }
  return lacks;
}

const std::vector<Adapter>& allAdapters() {
  static const std::vector<Adapter> adapters = findAdapters();
  return adapters;
}

const Adapter& adapterAt(size_t index) {
  const std::vector<Adapter>& adapters = allAdapters();
  if (adapters.empty()) {
    throw ResourceError(
        "there is no Vulkan 1.1 device; install a GPU driver or Mesa's lavapipe, or point VK_DRIVER_FILES at "
        "a driver's JSON file");
  }
  if (index >= adapters.size())
    throw UsageError("there is no device ", index, "; they are numbered from 0 to ", adapters.size() - 1);
  return adapters[index];
}

}  // namespace kiln::runtime
