#include "backends/vulkan/device/commands.h"

#include "backends/vulkan/device/kernels/loop_watch.h"

namespace kiln::runtime {
namespace {

struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags reads;
  VkAccessFlags writes;
};

constexpr Scope ours{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT,
                     VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope queue{VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT,
                      VK_ACCESS_MEMORY_WRITE_BIT};
constexpr Scope queueAndHost{queue.stages | VK_PIPELINE_STAGE_HOST_BIT, queue.reads | VK_ACCESS_HOST_READ_BIT,
                             queue.writes};

void order(const VulkanApi& api, VkCommandBuffer commands, const Scope& earlier, const Scope& later) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, earlier.writes,
                               later.reads | later.writes};
  api.vkCmdPipelineBarrier(commands, earlier.stages, later.stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

}  // namespace

Commands::Commands(const Device& device) : device_(device) {
  const VulkanApi& api = device.api();
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                     device.adapter().queueFamily};
  pool_ = {device, api.vkCreateCommandPool, api.vkDestroyCommandPool, pool, "create a command pool"};
  fence_ = {device, api.vkCreateFence, api.vkDestroyFence,
            structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO), "create a fence"};
  const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                         VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(api.vkAllocateCommandBuffers(device.handle(), &info, &own_), "allocate a command buffer");
}

void Commands::begin(VkCommandBuffer external) {
  wait();
  target_ = external ? external : own_;
  if (!external) {
    const auto info = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    check(device_.api().vkResetCommandPool(device_.handle(), pool_.get(), 0), "reset a command buffer");
    check(device_.api().vkBeginCommandBuffer(own_, &info), "record commands");
  }
  order(device_.api(), target_, queue, ours);
}

void Commands::barrier() const { order(device_.api(), target_, ours, ours); }

void Commands::end() const {
  order(device_.api(), target_, ours, queueAndHost);
  if (!isExternal()) check(device_.api().vkEndCommandBuffer(own_), "record commands");
}

void Commands::submit() {
  wait();
  check(device_.api().vkResetFences(device_.handle(), 1, &fence_.get()), "reset a fence");
  device_.submit(own_, fence_.get());
  isRunning_ = true;
}

bool Commands::isDone() const {
  const VkResult status =
      isRunning_ ? device_.api().vkGetFenceStatus(device_.handle(), fence_.get()) : VK_SUCCESS;
  if (status != VK_NOT_READY) check(status, "ask whether the device is done");
  if (const LoopWatch* watch = device_.loopWatch(); watch && status == VK_SUCCESS) watch->check();
  return status == VK_SUCCESS;
}

void Commands::wait() {
  if (!isRunning_) return;
  check(device_.api().vkWaitForFences(device_.handle(), 1, &fence_.get(), VK_TRUE, UINT64_MAX),
        "wait for the device");
  isRunning_ = false;
  if (const LoopWatch* watch = device_.loopWatch()) watch->check();
}

void Commands::settle() noexcept {
  if (isRunning_) device_.api().vkWaitForFences(device_.handle(), 1, &fence_.get(), VK_TRUE, UINT64_MAX);
  isRunning_ = false;
}

}  // namespace kiln::runtime
