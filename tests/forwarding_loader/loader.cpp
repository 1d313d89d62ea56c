// Forwards to the Vulkan loader at REAL_LOADER, and makes lavapipe play the parts that PLAY lists. It also
// prints the calls that tests count.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace {

constexpr const char* portabilitySubset = "VK_KHR_portability_subset";
VkInstance instance = VK_NULL_HANDLE;

// NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment
bool plays(const std::string& part) {
  return (' ' + std::string(std::getenv("PLAY")) + ' ').find(' ' + part + ' ') != std::string::npos;
}

PFN_vkVoidFunction findReal(VkInstance owner, const char* name) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(std::getenv("REAL_LOADER"), RTLD_NOW | RTLD_DEEPBIND), "vkGetInstanceProcAddr"));
  return find(owner, name);
}
// NOLINTEND(concurrency-mt-unsafe)

#define REAL(name) reinterpret_cast<PFN_##name>(findReal(instance, #name))

void note(const std::string& call) { std::fprintf(stderr, "vulkan: %s\n", call.c_str()); }

void getProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(device, properties);
  if (plays("1.1")) properties->apiVersion = VK_API_VERSION_1_1;
  if (plays("discrete")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (plays("integrated")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  for (const auto& [vendor, id] : {std::pair{"amd", 0x1002}, {"intel", 0x8086}, {"qualcomm", 0x5143}}) {
    if (plays(vendor)) properties->vendorID = id;
  }
}

void getProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  REAL(vkGetPhysicalDeviceProperties2)(device, properties);
  for (void* link = properties->pNext; link; link = static_cast<VkBaseOutStructure*>(link)->pNext) {
    const VkStructureType type = static_cast<VkBaseOutStructure*>(link)->sType;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES && plays("radv"))
      static_cast<VkPhysicalDeviceDriverProperties*>(link)->driverID = VK_DRIVER_ID_MESA_RADV;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES && plays("xe2"))
      static_cast<VkPhysicalDeviceSubgroupSizeControlProperties*>(link)->minSubgroupSize = 16;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
      static_cast<VkPhysicalDeviceShaderIntegerDotProductProperties*>(link)
          ->integerDotProduct4x8BitPackedMixedSignednessAccelerated = plays("rdna3") ? VK_TRUE : VK_FALSE;
  }
}

VkResult listExtensions(VkPhysicalDevice device, const char* layer, uint32_t* count,
                        VkExtensionProperties* list) {
  const VkResult result = REAL(vkEnumerateDeviceExtensionProperties)(device, layer, count, list);
  if (!plays("portability")) return result;
  if (list) std::strncpy(list[*count].extensionName, portabilitySubset, VK_MAX_EXTENSION_NAME_SIZE);
  ++*count;
  return result;
}

VkResult createDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  std::vector names(info->ppEnabledExtensionNames,
                    info->ppEnabledExtensionNames + info->enabledExtensionCount);
  const size_t subsets = std::erase(names, std::string_view(portabilitySubset));
  if (plays("portability") && subsets == 0) return VK_ERROR_INITIALIZATION_FAILED;
  for (const auto* link = static_cast<const VkBaseInStructure*>(info->pNext); link; link = link->pNext) {
    if (plays("1.1") && link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
      return VK_ERROR_FEATURE_NOT_PRESENT;
  }
  VkDeviceCreateInfo changed = *info;
  changed.enabledExtensionCount = names.size();
  changed.ppEnabledExtensionNames = names.data();
  return REAL(vkCreateDevice)(adapter, &changed, allocator, device);
}

// A discrete GPU has memory of its own, which is type 0 here, and can also reach the host's, which is type 1.
void getMemory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
  if (!plays("discrete")) return;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[0] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  memory->memoryTypes[1] = {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
}

void getRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  REAL(vkGetBufferMemoryRequirements)(device, buffer, needs);
  if (plays("discrete")) needs->memoryTypeBits = 3;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* allocator,
                  VkDeviceMemory* memory) {
  if (plays("full") && info->memoryTypeIndex == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  note("allocate");
  VkMemoryAllocateInfo changed = *info;
  changed.memoryTypeIndex = 0;
  return REAL(vkAllocateMemory)(device, &changed, allocator, memory);
}

VkResult compile(VkDevice device, VkPipelineCache cache, uint32_t count,
                 const VkComputePipelineCreateInfo* info, const VkAllocationCallbacks* allocator,
                 VkPipeline* pipeline) {
  const bool hasMatrices = info->stage.pSpecializationInfo != nullptr;
  note(hasMatrices ? "compile matrices" : "compile scalars");
  if (hasMatrices && plays("failing_matrices")) return VK_ERROR_UNKNOWN;
  if (plays("slow_compiler")) {
    note("start");
    sleep(1);
    note("stop");
  }
  return REAL(vkCreateComputePipelines)(device, cache, count, info, allocator, pipeline);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* info, VkFence fence) {
  note("submit");
  return REAL(vkQueueSubmit)(queue, count, info, fence);
}

void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* regions) {
  note("copy");
  REAL(vkCmdCopyBuffer)(commands, from, to, count, regions);
}

VkResult waitFor(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t patience) {
  const VkResult result = REAL(vkWaitForFences)(device, count, fences, all, patience);
  return plays("lost") ? VK_ERROR_DEVICE_LOST : result;
}

void getFamilies(VkPhysicalDevice device, uint32_t* count, VkQueueFamilyProperties* families) {
  REAL(vkGetPhysicalDeviceQueueFamilyProperties)(device, count, families);
  if (families && plays("short_clock")) families[0].timestampValidBits = 36;
}

/// The short clock wraps around between the two timestamps, which are a million ticks apart.
VkResult readTimes(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t bytes,
                   void* data, VkDeviceSize stride, VkQueryResultFlags flags) {
  const VkResult result = REAL(vkGetQueryPoolResults)(device, pool, first, count, bytes, data, stride, flags);
  if (plays("short_clock"))
    std::ranges::copy(std::vector<uint64_t>{(uint64_t{1} << 36U) - 1, 999'999}, static_cast<uint64_t*>(data));
  return result;
}

template <typename Function>
PFN_vkVoidFunction erased(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

}  // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance owner, const char* name) {
  static const std::map<std::string, PFN_vkVoidFunction> own{
      {"vkGetPhysicalDeviceProperties", erased(getProperties)},
      {"vkGetPhysicalDeviceProperties2", erased(getProperties2)},
      {"vkEnumerateDeviceExtensionProperties", erased(listExtensions)},
      {"vkCreateDevice", erased(createDevice)},
      {"vkGetPhysicalDeviceMemoryProperties", erased(getMemory)},
      {"vkGetBufferMemoryRequirements", erased(getRequirements)},
      {"vkAllocateMemory", erased(allocate)},
      {"vkCreateComputePipelines", erased(compile)},
      {"vkQueueSubmit", erased(submit)},
      {"vkCmdCopyBuffer", erased(copy)},
      {"vkWaitForFences", erased(waitFor)},
      {"vkGetPhysicalDeviceQueueFamilyProperties", erased(getFamilies)},
      {"vkGetQueryPoolResults", erased(readTimes)}};
  if (owner) instance = owner;
  return own.contains(name) ? own.at(name) : findReal(owner, name);
}
