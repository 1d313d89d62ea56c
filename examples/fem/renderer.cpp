#include "renderer.h"

#include <array>
#include <bit>

namespace {

constexpr auto vertexShader = std::to_array<uint32_t>({
#include "scene.vert.inc"
});
constexpr auto fragmentShader = std::to_array<uint32_t>({
#include "scene.frag.inc"
});

// Every device has these.
constexpr VkFormat depthFormat = VK_FORMAT_D16_UNORM;
constexpr VkSampleCountFlagBits smooth = VK_SAMPLE_COUNT_4_BIT;

VkAttachmentDescription attachment(VkFormat format, VkSampleCountFlagBits samples,
                                   VkImageLayout finalLayout) {
  const bool isKept = samples == VK_SAMPLE_COUNT_1_BIT;
  return {.format = format,
          .samples = samples,
          .loadOp = isKept ? VK_ATTACHMENT_LOAD_OP_DONT_CARE : VK_ATTACHMENT_LOAD_OP_CLEAR,
          .storeOp = isKept ? VK_ATTACHMENT_STORE_OP_STORE : VK_ATTACHMENT_STORE_OP_DONT_CARE,
          .stencilLoadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE,
          .stencilStoreOp = VK_ATTACHMENT_STORE_OP_DONT_CARE,
          .finalLayout = finalLayout};
}

}  // namespace

template <typename Handle, typename Info>
Handle Renderer::make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                      void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info) {
  Handle handle = VK_NULL_HANDLE;
  check(create(vulkan_.device, &info, nullptr, &handle));
  cleanups_.emplace_back([device = vulkan_.device, handle, destroy] { destroy(device, handle, nullptr); });
  return handle;
}

VkImage Renderer::makeImage(VkFormat format, VkSampleCountFlagBits samples, VkImageUsageFlags usage) {
  VkImage image = make(VK(CreateImage), VK(DestroyImage),
                       {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                        .imageType = VK_IMAGE_TYPE_2D,
                        .format = format,
                        .extent = {area_.extent.width, area_.extent.height, 1},
                        .mipLevels = 1,
                        .arrayLayers = 1,
                        .samples = samples,
                        .usage = usage});
  VkMemoryRequirements needs{};
  VK(GetImageMemoryRequirements)(vulkan_.device, image, &needs);
  VkDeviceMemory memory =
      make(VK(AllocateMemory), VK(FreeMemory),
           {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
            .allocationSize = needs.size,
            .memoryTypeIndex = static_cast<uint32_t>(std::countr_zero(needs.memoryTypeBits))});
  check(VK(BindImageMemory)(vulkan_.device, image, memory, 0));
  return image;
}

VkImageView Renderer::makeView(VkImage image, VkFormat format) {
  const VkImageAspectFlags aspect =
      format == depthFormat ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
  return make(VK(CreateImageView), VK(DestroyImageView),
              {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
               .image = image,
               .viewType = VK_IMAGE_VIEW_TYPE_2D,
               .format = format,
               .subresourceRange = {aspect, 0, 1, 0, 1}});
}

void Renderer::makePass(VkImageLayout finalLayout) {
  const std::array attachments{
      attachment(format_, smooth, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL),
      attachment(depthFormat, smooth, VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL),
      attachment(format_, VK_SAMPLE_COUNT_1_BIT, finalLayout)};
  const VkAttachmentReference colour{0, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
  const VkAttachmentReference depth{1, VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL};
  const VkAttachmentReference resolved{2, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
  const VkSubpassDescription subpass{.colorAttachmentCount = 1,
                                     .pColorAttachments = &colour,
                                     .pResolveAttachments = &resolved,
                                     .pDepthStencilAttachment = &depth};
  const VkSubpassDependency beforeCopy{.srcSubpass = 0,
                                       .dstSubpass = VK_SUBPASS_EXTERNAL,
                                       .srcStageMask = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT,
                                       .dstStageMask = VK_PIPELINE_STAGE_TRANSFER_BIT,
                                       .srcAccessMask = VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT,
                                       .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT};
  pass_ = make(VK(CreateRenderPass), VK(DestroyRenderPass),
               {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
                .attachmentCount = attachments.size(),
                .pAttachments = attachments.data(),
                .subpassCount = 1,
                .pSubpasses = &subpass,
                .dependencyCount = 1,
                .pDependencies = &beforeCopy});
}

void Renderer::makeFramebuffers() {
  std::array views{
      makeView(makeImage(format_, smooth, VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT), format_),
      makeView(makeImage(depthFormat, smooth, VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT), depthFormat),
      VkImageView()};
  for (VkImage image : images_) {
    views[2] = makeView(image, format_);
    framebuffers_.push_back(make(VK(CreateFramebuffer), VK(DestroyFramebuffer),
                                 {.sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
                                  .renderPass = pass_,
                                  .attachmentCount = views.size(),
                                  .pAttachments = views.data(),
                                  .width = area_.extent.width,
                                  .height = area_.extent.height,
                                  .layers = 1}));
  }
}

VkPipelineShaderStageCreateInfo Renderer::makeStage(VkShaderStageFlagBits stage,
                                                    std::span<const uint32_t> code) {
  return {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
          .stage = stage,
          .module = make(VK(CreateShaderModule), VK(DestroyShaderModule),
                         {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                          .codeSize = code.size_bytes(),
                          .pCode = code.data()}),
          .pName = "main"};
}

void Renderer::makePipeline() {
  const auto width = static_cast<float>(area_.extent.width);
  const auto height = static_cast<float>(area_.extent.height);
  const float aspect = width / height;
  const VkSpecializationMapEntry entry{0, 0, sizeof aspect};
  const VkSpecializationInfo constants{1, &entry, sizeof aspect, &aspect};
  std::array stages{makeStage(VK_SHADER_STAGE_VERTEX_BIT, vertexShader),
                    makeStage(VK_SHADER_STAGE_FRAGMENT_BIT, fragmentShader)};
  stages[0].pSpecializationInfo = &constants;
  const VkVertexInputBindingDescription binding{0, 3 * sizeof(float), VK_VERTEX_INPUT_RATE_VERTEX};
  const VkVertexInputAttributeDescription position{0, 0, VK_FORMAT_R32G32B32_SFLOAT, 0};
  const VkPipelineVertexInputStateCreateInfo input{
      VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO, nullptr, 0, 1, &binding, 1, &position};
  const VkPipelineInputAssemblyStateCreateInfo assembly{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
      .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
  const VkViewport viewport{0, 0, width, height, 0, 1};
  const VkPipelineViewportStateCreateInfo view{
      VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, nullptr, 0, 1, &viewport, 1, &area_};
  const VkPipelineRasterizationStateCreateInfo raster{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
  const VkPipelineMultisampleStateCreateInfo samples{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = smooth};
  const VkPipelineDepthStencilStateCreateInfo depth{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO,
      .depthTestEnable = VK_TRUE,
      .depthWriteEnable = VK_TRUE,
      .depthCompareOp = VK_COMPARE_OP_LESS_OR_EQUAL};
  const VkPipelineColorBlendAttachmentState opaque{.colorWriteMask = 0xf};
  const VkPipelineColorBlendStateCreateInfo blend{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
      .attachmentCount = 1,
      .pAttachments = &opaque};
  const VkGraphicsPipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
      .stageCount = stages.size(),
      .pStages = stages.data(),
      .pVertexInputState = &input,
      .pInputAssemblyState = &assembly,
      .pViewportState = &view,
      .pRasterizationState = &raster,
      .pMultisampleState = &samples,
      .pDepthStencilState = &depth,
      .pColorBlendState = &blend,
      .layout = make(VK(CreatePipelineLayout), VK(DestroyPipelineLayout),
                     {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO}),
      .renderPass = pass_};
  check(VK(CreateGraphicsPipelines)(vulkan_.device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline_));
  cleanups_.emplace_back([this] { VK(DestroyPipeline)(vulkan_.device, pipeline_, nullptr); });
}

Renderer::Renderer(const kiln_vulkan_device& vulkan, VkExtent2D size, VkFormat format,
                   std::vector<VkImage> images)
    : vulkan_(vulkan), area_{{0, 0}, size}, format_(format), images_(std::move(images)) {
  uint32_t count = vulkan.queue_family + 1;
  std::vector<VkQueueFamilyProperties> families(count);
  VK(GetPhysicalDeviceQueueFamilyProperties)(vulkan.physical_device, &count, families.data());
  if ((families.back().queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0)
    throw std::runtime_error("the device cannot draw");
  makePass(images_.empty() ? VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL : VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
  if (images_.empty()) {
    images_.push_back(makeImage(format, VK_SAMPLE_COUNT_1_BIT,
                                VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT));
  }
  makeFramebuffers();
  makePipeline();
  pool_ =
      make(VK(CreateCommandPool), VK(DestroyCommandPool),
           {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = vulkan.queue_family});
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  check(VK(AllocateCommandBuffers)(vulkan.device, &info, &commands_));
}

void Renderer::record(const Scene& scene, uint32_t image) {
  const auto& [positions, triangles, indexCount] = scene;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(VK(ResetCommandPool)(vulkan_.device, pool_, 0));
  check(VK(BeginCommandBuffer)(commands_, &info));
  const std::array<VkClearValue, 2> clear{{{.color = {{0.82F, 0.86F, 0.9F, 1}}}, {.depthStencil = {1, 0}}}};
  const VkRenderPassBeginInfo begin{VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
                                    nullptr,
                                    pass_,
                                    framebuffers_[image],
                                    area_,
                                    clear.size(),
                                    clear.data()};
  VK(CmdBeginRenderPass)(commands_, &begin, VK_SUBPASS_CONTENTS_INLINE);
  VK(CmdBindPipeline)(commands_, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline_);
  VK(CmdBindVertexBuffers)(commands_, 0, 1, &positions.buffer, &positions.offset);
  VK(CmdBindIndexBuffer)(commands_, triangles.buffer, triangles.offset, VK_INDEX_TYPE_UINT32);
  VK(CmdDraw)(commands_, 3, 1, 0, 0);
  VK(CmdDrawIndexed)(commands_, indexCount, 2, 0, 0, 1);
  VK(CmdEndRenderPass)(commands_);
}

void Renderer::submitAndWait() {
  check(VK(EndCommandBuffer)(commands_));
  const VkSubmitInfo submit{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
  check(VK(QueueSubmit)(vulkan_.queue, 1, &submit, VK_NULL_HANDLE));
  check(VK(QueueWaitIdle)(vulkan_.queue));
}

void Renderer::draw(const Scene& scene, uint32_t image) {
  record(scene, image);
  submitAndWait();
}

void Renderer::drawOffScreen(const Scene& scene, const kiln_vulkan_buffer& pixels) {
  record(scene, 0);
  const VkBufferImageCopy region{.bufferOffset = pixels.offset,
                                 .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                 .imageExtent = {area_.extent.width, area_.extent.height, 1}};
  VK(CmdCopyImageToBuffer)(commands_, images_[0], VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL, pixels.buffer, 1,
                           &region);
  const VkMemoryBarrier toHost{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
  VK(CmdPipelineBarrier)(commands_, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &toHost,
                         0, nullptr, 0, nullptr);
  submitAndWait();
}
