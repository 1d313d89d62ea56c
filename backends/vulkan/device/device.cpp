#include "backends/vulkan/device/device.h"

#include <utility>

#include "backends/vulkan/device/device_features.h"
#include "backends/vulkan/device/kernels/loop_watch.h"
#include "lib/runtime/system.h"

namespace kiln::runtime {
namespace {

VkPipelineCacheCreateInfo cacheInfo(std::string_view data) {
  return {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, data.size(), data.data()};
}

}  // namespace

Device::Device(Adapter adapter) : adapter_(std::move(adapter)) {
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
  check(api().vkCreateDevice(adapter_.handle, &info, nullptr, &handle_), "open the device");
  api().vkGetDeviceQueue(handle_, adapter_.queueFamily, 0, &queue_);
}

Device::Device(Adapter adapter, VkDevice handle, VkQueue queue)
    : adapter_(std::move(adapter)), handle_(handle), queue_(queue), isOwned_(false) {
  noteOpenDevice();
}

Device::~Device() {
  loopWatch_.reset();
  if (cache_ != VK_NULL_HANDLE) api().vkDestroyPipelineCache(handle_, cache_, nullptr);
  if (isOwned_) api().vkDestroyDevice(handle_, nullptr);
}

void Device::submit(VkCommandBuffer commands, VkFence fence) const {
  auto info = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.commandBufferCount = 1;
  info.pCommandBuffers = &commands;
  const std::scoped_lock lock(queueMutex_);
  check(api().vkQueueSubmit(queue_, 1, &info, fence), "submit work to the device");
}

const LoopWatch* Device::loopWatch() const {
  if (!adapter_.mayCutLoopsShort()) return nullptr;
  const std::scoped_lock lock(watchMutex_);
  if (!loopWatch_) loopWatch_ = std::make_unique<const LoopWatch>(*this);
  return loopWatch_.get();
}

VkPipelineCache Device::cache() const {
  if (cache_ == VK_NULL_HANDLE) {
    const VkPipelineCacheCreateInfo info = cacheInfo({});
    VkPipelineCache created = VK_NULL_HANDLE;
    check(api().vkCreatePipelineCache(handle_, &info, nullptr, &created), "create a pipeline cache");
    cache_ = created;
  }
  return cache_;
}

VkPipeline Device::createPipeline(const VkComputePipelineCreateInfo& info) const {
  const std::scoped_lock lock(cacheMutex_);
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api().vkCreateComputePipelines(handle_, cache(), 1, &info, nullptr, &pipeline), "compile a kernel");
  return pipeline;
}

std::string Device::cacheData() const {
  const std::scoped_lock lock(cacheMutex_);
  size_t bytes = 0;
  check(api().vkGetPipelineCacheData(handle_, cache(), &bytes, nullptr), "read the pipeline cache");
  std::string data(bytes, '\0');
  check(api().vkGetPipelineCacheData(handle_, cache(), &bytes, data.data()), "read the pipeline cache");
  data.resize(bytes);
  return data;
}

void Device::mergeCache(std::string_view data) const {
  const Owned<VkPipelineCache> loaded(*this, api().vkCreatePipelineCache, api().vkDestroyPipelineCache,
                                      cacheInfo(data), "load a pipeline cache");
  const std::scoped_lock lock(cacheMutex_);
  check(api().vkMergePipelineCaches(handle_, cache(), 1, &loaded.get()), "load a pipeline cache");
}

}  // namespace kiln::runtime
