// A Vulkan layer that passes every shader through rewrite.h. It sees shaders as the runtime gives them to the
// driver, which a test of the bundle would not.
#include <map>
#include <mutex>
#include <string_view>

#include <vulkan/vk_layer.h>

#include "rewrite.h"

namespace {

/// How to find the functions of the next layer, for each instance and each device.
class Chain {
 public:
  template <typename Find>
  void add(void* handle, Find find) {
    const std::scoped_lock lock(mutex_);
    finders_[handle] = reinterpret_cast<PFN_vkVoidFunction>(find);
  }
  template <typename Handle>
  PFN_vkVoidFunction find(Handle handle, const char* name) {
    const std::scoped_lock lock(mutex_);
    const auto found = finders_.find(handle);
    using Find = PFN_vkVoidFunction (*)(Handle, const char*);
    return found == finders_.end() ? nullptr : reinterpret_cast<Find>(found->second)(handle, name);
  }

 private:
  std::mutex mutex_;
  std::map<void*, PFN_vkVoidFunction> finders_;
};

Chain& chain() {
  static auto* const instance = new Chain;  // devices are closed by the destructors of other statics
  return *instance;
}

/// Takes this layer's link off the list that the loader has put among the creation's structures.
template <typename Info>
auto takeLink(const void* structures, VkStructureType type) {
  const auto asInfo = [](const void* next) { return const_cast<Info*>(static_cast<const Info*>(next)); };
  Info* info = asInfo(structures);
  while (info->sType != type || info->function != VK_LAYER_LINK_INFO) info = asInfo(info->pNext);
  const auto link = *info->u.pLayerInfo;
  info->u.pLayerInfo = link.pNext;
  return link;
}

VkResult createInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkInstance* instance) {
  const auto find =
      takeLink<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
          .pfnNextGetInstanceProcAddr;
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(info, allocator, instance);
  if (result == VK_SUCCESS) chain().add(*instance, find);
  return result;
}

VkResult createDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  const auto link =
      takeLink<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  const auto create =
      reinterpret_cast<PFN_vkCreateDevice>(link.pfnNextGetInstanceProcAddr(nullptr, "vkCreateDevice"));
  const VkResult result = create(adapter, info, allocator, device);
  if (result == VK_SUCCESS) chain().add(*device, link.pfnNextGetDeviceProcAddr);
  return result;
}

VkResult createShaderModule(VkDevice device, const VkShaderModuleCreateInfo* info,
                            const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  const std::vector<uint32_t> words = rewriteHostilely({info->pCode, info->codeSize / 4});
  VkShaderModuleCreateInfo rewritten = *info;
  rewritten.pCode = words.data();
  rewritten.codeSize = 4 * words.size();
  return reinterpret_cast<PFN_vkCreateShaderModule>(chain().find(device, "vkCreateShaderModule"))(
      device, &rewritten, allocator, module);
}

}  // namespace

extern "C" PFN_vkVoidFunction findDeviceFunction(VkDevice device, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetDeviceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(findDeviceFunction);
  if (wanted == "vkCreateShaderModule") return reinterpret_cast<PFN_vkVoidFunction>(createShaderModule);
  return chain().find(device, name);
}

extern "C" PFN_vkVoidFunction findInstanceFunction(VkInstance instance, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetInstanceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(findInstanceFunction);
  if (wanted == "vkCreateInstance") return reinterpret_cast<PFN_vkVoidFunction>(createInstance);
  if (wanted == "vkCreateDevice") return reinterpret_cast<PFN_vkVoidFunction>(createDevice);
  return chain().find(instance, name);
}
