// The application's side: an ordinary Vulkan graphics pipeline.
#pragma once

#include <span>

#include "vulkan_calls.h"

struct Scene {
  kiln_vulkan_buffer positions;
  kiln_vulkan_buffer triangles;
  uint32_t indexCount;
};

class Renderer {
 public:
  /// Draws into a swapchain's images, or off screen if there are none. The device's queue must be able to
  /// draw.
  Renderer(const kiln_vulkan_device& vulkan, VkExtent2D size, VkFormat format,
           std::vector<VkImage> images = {});
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;

  /// Both wait. The first leaves the image ready to present, and the second copies it to `pixels`.
  void draw(const Scene& scene, uint32_t image);
  void drawOffScreen(const Scene& scene, const kiln_vulkan_buffer& pixels);

 private:
  /// Makes an object that lasts as long as the renderer.
  template <typename Handle, typename Info>
  Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info);
  VkImage makeImage(VkFormat format, VkSampleCountFlagBits samples, VkImageUsageFlags usage);
  VkImageView makeView(VkImage image, VkFormat format);
  void makePass(VkImageLayout finalLayout);
  void makeFramebuffers();
  VkPipelineShaderStageCreateInfo makeStage(VkShaderStageFlagBits stage, std::span<const uint32_t> code);
  void makePipeline();
  void record(const Scene& scene, uint32_t image);
  void submitAndWait();

  kiln_vulkan_device vulkan_;
  VkRect2D area_;
  VkFormat format_;
  Cleanups cleanups_;
  std::vector<VkImage> images_;
  VkRenderPass pass_ = VK_NULL_HANDLE;
  std::vector<VkFramebuffer> framebuffers_;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};
