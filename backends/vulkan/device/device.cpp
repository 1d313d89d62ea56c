#include "backends/vulkan/device/device.h"

#include <utility>

#include "backends/vulkan/device/commands.h"
#include "backends/vulkan/device/device_features.h"
#include "backends/vulkan/device/kernels/loop_watch.h"
#include "backends/vulkan/device/memory_pool.h"
#include "kiln/support/error.h"
#include "lib/bundle/zip.h"
#include "lib/runtime/system/system.h"
#include "lib/support/files/files.h"

namespace kiln::runtime::vulkan {
namespace {

VkPipelineCacheCreateInfo cacheInfo(std::string_view data) {
  return {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, data.size(), data.data()};
}

/// Drivers have crashed on caches that were truncated or came from another version. So the file is an
/// archive, which has a checksum, and its one entry is named after the driver.
std::string cacheEntryName(const VkPhysicalDeviceProperties& properties) {
  return concat(properties.vendorID, '-', properties.deviceID, '-', properties.driverVersion, '-',
                sizeof(void*), '-', join(properties.pipelineCacheUUID, "."));
}

}  // namespace

VulkanDevice::VulkanDevice(const Adapter& adapter)
    : adapter_(adapter), memoryPool_(std::make_unique<MemoryPool>(*this)) {
  noteOpenDevice();
  const FeatureChain features(api(), adapter_.handle, adapter_.properties.apiVersion);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, adapter_.queueFamily, 1, &priority};
  auto info = structure<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &features.core;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = features.extensions.size();
  info.ppEnabledExtensionNames = features.extensions.data();
  VkResult result = VK_SUCCESS;
  const auto create = [&] { result = api().vkCreateDevice(adapter_.handle, &info, nullptr, &handle_); };
  adapter_.has(Quirk::CrowdsWorkers) ? workers_.start(create) : create();
  check(result, "open the device");
  api().vkGetDeviceQueue(handle_, adapter_.queueFamily, 0, &queue_);
}

VulkanDevice::VulkanDevice(Adapter adapter, VkDevice handle, VkQueue queue)
    : adapter_(std::move(adapter)),
      handle_(handle),
      queue_(queue),
      memoryPool_(std::make_unique<MemoryPool>(*this)) {
  noteOpenDevice();
}

VulkanDevice::~VulkanDevice() {
  loopWatch_.reset();
  memoryPool_.reset();
  if (cache_ != VK_NULL_HANDLE) api().vkDestroyPipelineCache(handle_, cache_, nullptr);
  if (!adapter_.isAdopted) api().vkDestroyDevice(handle_, nullptr);
}

std::unique_ptr<DeviceBuffer> VulkanDevice::allocate(int64_t bytes, Memory memory) const {
  return std::make_unique<VulkanBuffer>(*this, bytes, memory);
}

std::unique_ptr<Pipeline> VulkanDevice::compile(const KernelCode& kernel) const {
  return std::make_unique<VulkanPipeline>(*this, kernel);
}

std::unique_ptr<Commands> VulkanDevice::createCommands() const {
  return std::make_unique<VulkanCommands>(*this);
}

void VulkanDevice::submit(std::span<const VkCommandBuffer> commands, VkFence fence) const {
  auto info = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.commandBufferCount = 1;
  const std::scoped_lock lock(queueMutex_);
  workers_.review();
  for (const VkCommandBuffer& part : commands) {
    info.pCommandBuffers = &part;
    const VkResult result =
        api().vkQueueSubmit(queue_, 1, &info, &part == &commands.back() ? fence : VK_NULL_HANDLE);
    // No fence will tell when the parts that did start are done with their memory.
    if (result != VK_SUCCESS && &part != commands.data()) api().vkQueueWaitIdle(queue_);
    check(result, "submit work to the device");
  }
}

const LoopWatch* VulkanDevice::loopWatch() const {
  if (!adapter_.has(Quirk::CutsLoopsShort)) return nullptr;
  const std::scoped_lock lock(creationMutex_);
  if (!loopWatch_) loopWatch_ = std::make_unique<const LoopWatch>(*this);
  return loopWatch_.get();
}

VkPipelineCache VulkanDevice::cache() const {
  const std::scoped_lock lock(creationMutex_);
  if (cache_ == VK_NULL_HANDLE) {
    const VkPipelineCacheCreateInfo info = cacheInfo({});
    VkPipelineCache created = VK_NULL_HANDLE;
    check(api().vkCreatePipelineCache(handle_, &info, nullptr, &created), "create a pipeline cache");
    cache_ = created;
  }
  return cache_;
}

VkPipeline VulkanDevice::createPipeline(const VkComputePipelineCreateInfo& info) const {
  const std::shared_lock lock(cacheMutex_);
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api().vkCreateComputePipelines(handle_, cache(), 1, &info, nullptr, &pipeline), "compile a kernel");
  return pipeline;
}

std::string VulkanDevice::cacheData() const {
  const std::scoped_lock lock(cacheMutex_);
  size_t bytes = 0;
  check(api().vkGetPipelineCacheData(handle_, cache(), &bytes, nullptr), "read the pipeline cache");
  std::string data(bytes, '\0');
  check(api().vkGetPipelineCacheData(handle_, cache(), &bytes, data.data()), "read the pipeline cache");
  data.resize(bytes);
  return data;
}

bool VulkanDevice::loadCache(const std::string& path) const {
  std::map<std::string, Buffer> entries;
  try {
    entries = readZip(Buffer::ofFile(path));
  } catch (const InputError&) {
    return false;
  }
  const auto found = entries.find(cacheEntryName(adapter_.properties));
  if (found == entries.end()) return false;
  const std::string aligned(found->second.view());
  const Owned<VkPipelineCache> loaded(*this, api().vkCreatePipelineCache, api().vkDestroyPipelineCache,
                                      cacheInfo(aligned), "load a pipeline cache");
  const std::scoped_lock lock(cacheMutex_);
  check(api().vkMergePipelineCaches(handle_, cache(), 1, &loaded.get()), "load a pipeline cache");
  return true;
}

void VulkanDevice::saveCache(const std::string& path) const {
  const std::vector<ZipEntry> entries{{cacheEntryName(adapter_.properties), {Buffer(cacheData())}}};
  replaceFile(path, [&](const ByteSink& sink) { writeZip(entries, sink); });
}

}  // namespace kiln::runtime::vulkan
