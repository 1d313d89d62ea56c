// The application's side: an ordinary Vulkan graphics pipeline, which draws off screen.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include <kiln/runtime_vulkan.h>

class Renderer {
 public:
  static constexpr uint32_t width = 640;
  static constexpr uint32_t height = 480;

  /// The device's queue must be able to draw.
  explicit Renderer(const kiln_vulkan_device& vulkan);
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;

  /// Draws the triangles, copies the picture to `pixels` as RGBA, and waits.
  void draw(const kiln_vulkan_buffer& positions, const kiln_vulkan_buffer& triangles, uint32_t indexCount,
            const kiln_vulkan_buffer& pixels);

 private:
  struct Cleanups : std::vector<std::function<void()>> {
    Cleanups() = default;
    Cleanups(const Cleanups&) = delete;
    ~Cleanups() {
      for (; !empty(); pop_back()) back()();
    }
  };

  /// Makes an object that lasts as long as the renderer.
  template <typename Handle, typename Info>
  Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info);
  std::pair<VkImage, VkImageView> makeImage(VkFormat format, VkSampleCountFlagBits samples,
                                            VkImageUsageFlags usage);
  void makePass();
  VkPipelineShaderStageCreateInfo makeStage(VkShaderStageFlagBits stage, std::span<const uint32_t> code);
  void makePipeline();

  kiln_vulkan_device vulkan_;
  Cleanups cleanups_;
  VkImage picture_ = VK_NULL_HANDLE;
  VkRenderPass pass_ = VK_NULL_HANDLE;
  VkFramebuffer framebuffer_ = VK_NULL_HANDLE;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};
