#include "application.h"

#include <atomic>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <new>
#include <string_view>

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

thread_local int64_t deviceAllocationsLeft = -1;
thread_local int64_t hostAllocationsLeft = -1;

// The linker sends this program's own calls of operator new here, and not the driver's.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#ifdef _WIN32
#define OPERATOR_NEW(prefix) prefix##_Znwy
#else
#define OPERATOR_NEW(prefix) prefix##_Znwm
#endif
extern "C" void* OPERATOR_NEW(__real_)(size_t bytes);
extern "C" void* OPERATOR_NEW(__wrap_)(size_t bytes) {
  if (hostAllocationsLeft-- == 0) throw std::bad_alloc();
  return OPERATOR_NEW(__real_)(bytes);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

std::atomic<int64_t> objectCount = 0;

/// The instance is kiln's, since only it knows where this machine's driver is.
const kiln_vulkan_device& found() {
  static const kiln_vulkan_device handles = [] {
    kiln_vulkan_device exported{};
    aot::check(kiln_device_export(aot::Device::open().get(), &exported));
    return exported;
  }();
  return handles;
}

#define VK(name) reinterpret_cast<PFN_vk##name>(found().get_instance_proc_addr(found().instance, "vk" #name))

/// Stands in for a function that makes `change` more objects. The line tells those of one type apart.
template <int line, int change, typename Result, typename... Arguments>
PFN_vkVoidFunction counting(Result (*function)(Arguments...)) {
  static const auto real = function;
  return reinterpret_cast<PFN_vkVoidFunction>(+[](Arguments... arguments) -> Result {
    if constexpr (!std::is_void_v<Result>) {
      if (deviceAllocationsLeft-- == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    objectCount += change;
    return real(arguments...);
  });
}

PFN_vkVoidFunction findCounting(VkInstance instance, const char* wanted) {
  const std::string_view name = wanted;
#define COUNT(function, change) \
  if (name == "vk" #function) return counting<__LINE__, change>(VK(function))
#define COUNT_BOTH(Object)  \
  COUNT(Create##Object, 1); \
  COUNT(Destroy##Object, -1)
  COUNT_BOTH(Buffer);
  COUNT_BOTH(CommandPool);
  COUNT_BOTH(DescriptorPool);
  COUNT_BOTH(DescriptorSetLayout);
  COUNT_BOTH(Fence);
  COUNT_BOTH(PipelineCache);
  COUNT_BOTH(PipelineLayout);
  COUNT_BOTH(ShaderModule);
  COUNT(AllocateMemory, 1);
  COUNT(FreeMemory, -1);
  COUNT(CreateComputePipelines, 1);
  COUNT(DestroyPipeline, -1);
  COUNT(AllocateCommandBuffers, 0);
  COUNT(AllocateDescriptorSets, 0);
  COUNT(MapMemory, 0);
  COUNT(QueueSubmit, 0);
  return found().get_instance_proc_addr(instance, wanted);
}

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

}  // namespace

std::string bundlePath(const std::string& target) {
  return variable("KILN_TEST_FOLDER") + '/' + target + ".kiln";
}
int repeats(int whenSlow, int whenQuick) { return variable("KILN_TEST_SLOW").empty() ? whenQuick : whenSlow; }
int64_t liveObjects() { return objectCount; }

const std::vector<float>& images() {
  static const std::vector<float> pixels = [] {
    std::vector<float> values(640);
    std::ifstream file(variable("KILN_TEST_FOLDER") + "/images.bin", std::ios::binary);
    REQUIRE(file.read(reinterpret_cast<char*>(values.data()), 640 * sizeof(float)));
    return values;
  }();
  return pixels;
}

Application::Application(bool hasFeatures) : vulkan_(found()) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, vulkan_.queue_family, 1, &priority};
  features_.shaderInt64 = VK_TRUE;
  addresses_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, nullptr, VK_TRUE};
  creation_ = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
               .pNext = hasFeatures ? &addresses_ : nullptr,
               .queueCreateInfoCount = 1,
               .pQueueCreateInfos = &queue,
               .pEnabledFeatures = hasFeatures ? &features_ : nullptr};
  REQUIRE(VK(CreateDevice)(vulkan_.physical_device, &creation_, nullptr, &vulkan_.device) == VK_SUCCESS);
  creation_.pQueueCreateInfos = nullptr;
  VK(GetDeviceQueue)(vulkan_.device, vulkan_.queue_family, 0, &vulkan_.queue);
  vulkan_.get_instance_proc_addr = findCounting;
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                     vulkan_.queue_family};
  REQUIRE(VK(CreateCommandPool)(vulkan_.device, &pool, nullptr, &pool_) == VK_SUCCESS);
}

Application::~Application() {  // NOLINT(bugprone-exception-escape): the constructor has found the device
  for (const auto& [buffer, memory] : buffers_) {
    VK(DestroyBuffer)(vulkan_.device, buffer, nullptr);
    VK(FreeMemory)(vulkan_.device, memory, nullptr);
  }
  VK(DestroyCommandPool)(vulkan_.device, pool_, nullptr);
  VK(DestroyDevice)(vulkan_.device, nullptr);
}

aot::Device Application::adopt() const {
  kiln_device* device = nullptr;
  aot::check(kiln_device_adopt(&vulkan_, &creation_, &device));
  return aot::Device(device);
}

Application::Buffer Application::makeBuffer(VkDeviceSize bytes, VkBufferUsageFlags usage) {
  auto& [buffer, memory] = buffers_.emplace_back();
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes, .usage = usage};
  REQUIRE(VK(CreateBuffer)(vulkan_.device, &info, nullptr, &buffer) == VK_SUCCESS);
  VkMemoryRequirements needs{};
  VK(GetBufferMemoryRequirements)(vulkan_.device, buffer, &needs);
  VkPhysicalDeviceMemoryProperties kinds{};
  VK(GetPhysicalDeviceMemoryProperties)(vulkan_.physical_device, &kinds);
  VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, 0};
  while ((kinds.memoryTypes[allocation.memoryTypeIndex].propertyFlags &
          VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
    ++allocation.memoryTypeIndex;
  REQUIRE(VK(AllocateMemory)(vulkan_.device, &allocation, nullptr, &memory) == VK_SUCCESS);
  REQUIRE(VK(BindBufferMemory)(vulkan_.device, buffer, memory, 0) == VK_SUCCESS);
  void* data = nullptr;
  REQUIRE(VK(MapMemory)(vulkan_.device, memory, 0, bytes, 0, &data) == VK_SUCCESS);
  return {buffer, static_cast<float*>(data)};
}

VkCommandBuffer Application::beginCommands() {
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  REQUIRE(VK(AllocateCommandBuffers)(vulkan_.device, &info, &commands) == VK_SUCCESS);
  REQUIRE(VK(BeginCommandBuffer)(commands, &begin) == VK_SUCCESS);
  return commands;
}

void Application::fill(VkCommandBuffer commands, VkBuffer buffer, float value) const {
  VK(CmdFillBuffer)(commands, buffer, 0, VK_WHOLE_SIZE, std::bit_cast<uint32_t>(value));
}

void Application::copy(VkCommandBuffer commands, const kiln_vulkan_buffer& from, VkBuffer to) const {
  const VkBufferCopy region{from.offset, 0, from.bytes};
  VK(CmdCopyBuffer)(commands, from.buffer, to, 1, &region);
}

void Application::endCommands(VkCommandBuffer commands) const {
  const VkMemoryBarrier toHost{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
  VK(CmdPipelineBarrier)(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &toHost,
                         0, nullptr, 0, nullptr);
  REQUIRE(VK(EndCommandBuffer)(commands) == VK_SUCCESS);
}

void Application::run(VkCommandBuffer commands) const {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  REQUIRE(VK(QueueSubmit)(vulkan_.queue, 1, &info, VK_NULL_HANDLE) == VK_SUCCESS);
  REQUIRE(VK(QueueWaitIdle)(vulkan_.queue) == VK_SUCCESS);
}
