#include "backends/vulkan/device/kernels/pipeline.h"

#include <algorithm>
#include <cstring>

#include "backends/vulkan/device/kernels/float_controls.h"
#include "backends/vulkan/device/kernels/loop_watch.h"
#include "kiln/support/error.h"

namespace kiln::runtime::vulkan {
namespace {

/// The specialisation constants with which the device can run the code, if it can.
std::optional<std::array<uint32_t, 4>> specialise(const SecondForm& code, const Adapter& adapter) {
  const int64_t subgroupSize = adapter.offer.subgroupSize;
  if (subgroupSize == 0 || code.workgroupSize % subgroupSize != 0) return std::nullopt;
  const auto subgroups = static_cast<uint32_t>(code.workgroupSize / subgroupSize);
  for (const MatrixShape& shape : adapter.matrixShapes) {
    const auto divides = [](int64_t side, int64_t whole) { return side > 0 && whole % side == 0; };
    if (std::ranges::equal(shape, code.tile, divides)) return {{shape[0], shape[1], shape[2], subgroups}};
  }
  return std::nullopt;
}

Owned<VkPipeline> compile(const VulkanDevice& device, const KernelCode& kernel, const Buffer& spirv,
                          VkPipelineLayout layout, const std::optional<std::array<uint32_t, 4>>& shape) {
  const VulkanApi& api = device.api();
  constexpr uint32_t spirvMagic = 0x07230203;
  std::vector<uint32_t> words(spirv.size() / 4 + 1);  // an entry of the archive is not aligned
  std::memcpy(words.data(), spirv.data(), spirv.size());
  if (words[0] != spirvMagic || spirv.size() % 4 != 0) throw InputError("a kernel is not SPIR-V");
  words.pop_back();
  // Only a user's own kernel lists its bindings, and it runs as it was written.
  if (kernel.bindings.empty()) requestSpecialValues(words, device.adapter().preservedWidths);
  if (device.loopWatch()) LoopWatch::instrument(words);
  const VkShaderModuleCreateInfo code{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                      4 * words.size(), words.data()};
  const Owned<VkShaderModule> shader(device, api.vkCreateShaderModule, api.vkDestroyShaderModule, code,
                                     "load a kernel");

  auto info = structure<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                nullptr,
                0,
                VK_SHADER_STAGE_COMPUTE_BIT,
                shader.get(),
                "main",
                nullptr};
  constexpr std::array<VkSpecializationMapEntry, 4> entries{{{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {3, 12, 4}}};
  VkSpecializationInfo specialisation{};
  if (shape) {
    specialisation = {entries.size(), entries.data(), sizeof *shape, shape->data()};
    info.stage.pSpecializationInfo = &specialisation;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  }
  info.layout = layout;
  return {device, device.createPipeline(info), api.vkDestroyPipeline};
}

}  // namespace

VulkanPipeline::VulkanPipeline(const VulkanDevice& device, const KernelCode& kernel) {
  access = kernel.access;
  sizeCount = kernel.sizeCount;
  const VulkanApi& api = device.api();
  const bool addresses = access == BufferAccess::Addresses;
  const int64_t boundCount = !addresses ? kernel.bufferCount : kernel.bindsResult ? 1 : 0;
  for (int64_t i = 0; i < boundCount; ++i) {
    bindings.push_back(
        {static_cast<uint32_t>(kernel.bindings.empty() ? i : kernel.bindings[i]),
         i == 0 && kernel.hasUniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
         1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
  }
  const VkDescriptorSetLayoutCreateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0,
                                            static_cast<uint32_t>(bindings.size()), bindings.data()};
  setLayout = {device, api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout, set,
               "create a descriptor layout"};

  const VkPushConstantRange constants{
      VK_SHADER_STAGE_COMPUTE_BIT, 0,
      static_cast<uint32_t>(4 * kernel.sizeCount + (addresses ? 8 * kernel.bufferCount : 0))};
  if (constants.size > device.limits().maxPushConstantsSize)
    throw InputError("a kernel has too many arguments");
  const LoopWatch* watch = device.loopWatch();
  const uint32_t ownSetCount = addresses && !kernel.bindsResult ? 0 : 1;
  const std::array<VkDescriptorSetLayout, 2> sets{setLayout.get(), watch ? watch->layout() : VK_NULL_HANDLE};
  const VkPipelineLayoutCreateInfo arguments{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             nullptr,
                                             0,
                                             watch ? 2U : ownSetCount,
                                             sets.data(),
                                             constants.size > 0 ? 1U : 0U,
                                             &constants};
  layout = {device, api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout, arguments,
            "create a pipeline layout"};

  if (const auto& variant = kernel.secondForm;
      variant && variant->needs.lackingIn(device.info().offer).empty()) {
    try {
      const auto shape = variant->tile[0] == 0 ? std::nullopt : specialise(*variant, device.adapter());
      if (shape || variant->tile[0] == 0) {
        pipeline = compile(device, kernel, variant->binary, layout.get(), shape);
        return;
      }
    } catch (const ResourceError&) {  // NOLINT(bugprone-empty-catch): the scalar form gives the same answers
    }
  }
  pipeline = compile(device, kernel, kernel.binary, layout.get(), std::nullopt);
}

}  // namespace kiln::runtime::vulkan
