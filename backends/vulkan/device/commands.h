#pragma once

#include <unordered_map>

#include "backends/vulkan/device/kernels/pipeline.h"

namespace kiln::runtime::vulkan {

/// A command buffer, with the descriptor sets that its dispatches use.
class VulkanCommands final : public Commands {
 public:
  explicit VulkanCommands(const VulkanDevice& device);
  ~VulkanCommands() override;

  void begin(void* external) override;
  void barrier() override;
  void copy(const Place& from, const Place& to) override;
  void zero(const Place& place) override;
  void dispatch(const Pipeline& compiled, std::span<const Place> places, std::span<const int64_t> sizes,
                const std::vector<int64_t>& grid) override;
  void end() override;
  void submit() override;
  bool isDone() const override;
  void wait() override;
  bool isFull() const override;
  void timestamp(uint32_t index) override;
  double elapsedMilliseconds() const override;

 private:
  VkDescriptorSet allocateSet(const VulkanPipeline& pipeline);
  VkDescriptorSet describe(const VulkanPipeline& pipeline, std::span<const Place> places);

  const VulkanDevice& device_;
  std::vector<Owned<VkDescriptorPool>> pools_;
  size_t poolsInUse_ = 0;
  size_t descriptorsLeft_ = 0;
  /// Keyed by the pipeline and the bound ranges, so that the iterations of a loop share their sets.
  std::unordered_map<std::string, VkDescriptorSet> sets_;
  Owned<VkQueryPool> timestamps_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer own_ = VK_NULL_HANDLE;
  VkCommandBuffer target_ = VK_NULL_HANDLE;  ///< `own_`, or the application's
  bool isRunning_ = false;
};

}  // namespace kiln::runtime::vulkan
