#pragma once

#include <unordered_map>

#include "backends/vulkan/device/kernels/pipeline.h"

namespace kiln::runtime::vulkan {

/// A recording in one or more command buffers, with the descriptor sets that its dispatches use.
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
  void cut() override;
  void end() override;
  void submit() override;
  bool isDone() const override;
  void wait() override;
  bool isFull() const override;
  void timestamp(uint32_t index) override;
  double elapsedMilliseconds() const override;

 private:
  void beginPart();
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
  std::vector<VkCommandBuffer> parts_;
  size_t partsInUse_ = 0;
  VkCommandBuffer target_ = VK_NULL_HANDLE;  ///< the last part in use, or the application's
  bool isRunning_ = false;
};

}  // namespace kiln::runtime::vulkan
