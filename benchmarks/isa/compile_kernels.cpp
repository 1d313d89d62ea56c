// Compiles kernels with the first Vulkan driver that is found, and runs nothing.
//
// Each line of the input has a kernel's number of buffers, its workgroup size if it uses cooperative matrices
// and otherwise 0, and its SPIR-V file. The driver's statistics and listings are written beside that file.
#include <dlfcn.h>

#include <array>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace {

PFN_vkGetInstanceProcAddr find;
VkInstance instance;
VkDevice device;

#define VK(name) reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name))

void check(VkResult result) {
  if (result < 0) throw std::runtime_error("the driver failed with " + std::to_string(result));
}

template <typename Structure>
Structure blank(VkStructureType type, void* next = nullptr) {
  Structure value{};  // NOLINT(bugprone-invalid-enum-default-initialization): Vulkan wants zeros
  value.sType = type;
  value.pNext = next;
  return value;
}

/// Returns the subgroup size. Mesa compiles whatever the hardware can do, whichever features are enabled.
uint32_t openDevice() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW);
  if (!loader) throw std::runtime_error("there is no Vulkan loader");
  find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.apiVersion = VK_API_VERSION_1_3;
  auto request = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  request.pApplicationInfo = &application;
  check(VK(CreateInstance)(&request, nullptr, &instance));
  uint32_t count = 1;
  VkPhysicalDevice adapter = VK_NULL_HANDLE;
  check(VK(EnumeratePhysicalDevices)(instance, &count, &adapter));
  if (count == 0) throw std::runtime_error("there is no Vulkan device");

  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, nullptr, VK_TRUE};
  const char* extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, 0, 1, &priority};
  const VkDeviceCreateInfo creation{
      VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &feature, 0, 1, &queue, 0, nullptr, 1, &extension, nullptr};
  check(VK(CreateDevice)(adapter, &creation, nullptr, &device));

  auto subgroups =
      blank<VkPhysicalDeviceSubgroupProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  auto properties =
      blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups);
  VK(GetPhysicalDeviceProperties2)(adapter, &properties);
  std::cout << subgroups.subgroupSize << ' ' << properties.properties.deviceName << '\n';
  return subgroups.subgroupSize;
}

VkPipelineLayout layoutFor(uint32_t buffers) {
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i < buffers; ++i)
    bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
  const VkDescriptorSetLayoutCreateInfo contents{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                                 0, buffers, bindings.data()};
  VkDescriptorSetLayout set = VK_NULL_HANDLE;
  check(VK(CreateDescriptorSetLayout)(device, &contents, nullptr, &set));
  const VkPushConstantRange sizes{VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
  const VkPipelineLayoutCreateInfo info{
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &set, 1, &sizes};
  VkPipelineLayout layout = VK_NULL_HANDLE;
  check(VK(CreatePipelineLayout)(device, &info, nullptr, &layout));
  return layout;
}

VkPipeline compile(const std::string& path, uint32_t buffers, uint32_t matrixSubgroups) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> code(std::istreambuf_iterator<char>(file), {});
  const VkShaderModuleCreateInfo source{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, code.size(),
                                        reinterpret_cast<const uint32_t*>(code.data())};
  const std::array<uint32_t, 4> values{16, 16, 16, matrixSubgroups};
  const std::array<VkSpecializationMapEntry, 4> entries{{{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {3, 12, 4}}};
  const VkSpecializationInfo constants{entries.size(), entries.data(), sizeof values, values.data()};
  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
               VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                nullptr,
                0,
                VK_SHADER_STAGE_COMPUTE_BIT,
                VK_NULL_HANDLE,
                "main",
                &constants};
  if (matrixSubgroups > 0) info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  check(VK(CreateShaderModule)(device, &source, nullptr, &info.stage.module));
  info.layout = layoutFor(buffers);
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(VK(CreateComputePipelines)(device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
  return pipeline;
}

void describe(VkPipeline pipeline, const std::string& path) {
  const VkPipelineExecutableInfoKHR executable{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                               pipeline, 0};
  uint32_t count = 0;
  check(VK(GetPipelineExecutableStatisticsKHR)(device, &executable, &count, nullptr));
  std::vector statistics(
      count, blank<VkPipelineExecutableStatisticKHR>(VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR));
  check(VK(GetPipelineExecutableStatisticsKHR)(device, &executable, &count, statistics.data()));
  std::ofstream table(path + ".statistics");
  for (const auto& statistic : statistics) table << statistic.name << '\t' << statistic.value.u64 << '\n';

  // The three calls give the number of listings, their sizes, and their text.
  const auto list = VK(GetPipelineExecutableInternalRepresentationsKHR);
  check(list(device, &executable, &count, nullptr));
  std::vector listings(count, blank<VkPipelineExecutableInternalRepresentationKHR>(
                                  VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR));
  check(list(device, &executable, &count, listings.data()));
  std::string machineCode(listings.at(count - 1).dataSize, '\0');
  listings.back().pData = machineCode.data();
  check(list(device, &executable, &count, listings.data()));
  std::ofstream(path + ".listing") << machineCode.substr(0, machineCode.find('\0'));
}

}  // namespace

int main() try {
  const uint32_t subgroupSize = openDevice();
  uint32_t buffers = 0;
  uint32_t workgroupSize = 0;
  for (std::string path; std::getline(std::cin >> buffers >> workgroupSize >> std::ws, path);)
    describe(compile(path, buffers, workgroupSize / subgroupSize), path);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
