#include "kiln/runtime/module.h"

#include <cstring>

#include "kiln/bundle/memory_plan.h"
#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

/// Vulkan promises allocations of 1 GiB. Weights are spread over blocks well below that.
constexpr int64_t blockBytes = int64_t{256} << 20;
constexpr int64_t stagingBytes = int64_t{8} << 20;

Pipeline createPipeline(const Device& device, const KernelCode& kernel) {
  const VulkanApi& api = device.api();
  const bool addresses = kernel.access == BufferAccess::Addresses;
  Pipeline result;
  result.access = kernel.access;

  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (int64_t i = 0; !addresses && i < kernel.bufferCount; ++i) {
    bindings.push_back({static_cast<uint32_t>(i), VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                        VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
  }
  const VkDescriptorSetLayoutCreateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0,
                                            static_cast<uint32_t>(bindings.size()), bindings.data()};
  result.setLayout = {device, api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout, set,
                      "create a descriptor layout"};

  const VkPushConstantRange constants{
      VK_SHADER_STAGE_COMPUTE_BIT, 0,
      static_cast<uint32_t>(4 * kernel.sizeCount + (addresses ? 8 * kernel.bufferCount : 0))};
  if (constants.size > device.adapter().properties.limits.maxPushConstantsSize)
    throw InputError("a kernel has too many arguments");
  const VkPipelineLayoutCreateInfo layout{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          nullptr,
                                          0,
                                          addresses ? 0U : 1U,
                                          &result.setLayout.get(),
                                          constants.size > 0 ? 1U : 0U,
                                          &constants};
  result.layout = {device, api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout, layout,
                   "create a pipeline layout"};

  constexpr uint32_t spirvMagic = 0x07230203;
  std::vector<uint32_t> words(kernel.spirv.size() / 4 + 1);  // an entry of the archive is not aligned
  std::memcpy(words.data(), kernel.spirv.data(), kernel.spirv.size());
  if (words[0] != spirvMagic || kernel.spirv.size() % 4 != 0) throw InputError("a kernel is not SPIR-V");
  const VkShaderModuleCreateInfo code{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                      kernel.spirv.size(), words.data()};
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
  info.layout = result.layout.get();
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api.vkCreateComputePipelines(device.handle(), VK_NULL_HANDLE, 1, &info, nullptr, &pipeline),
        "compile a kernel");
  result.pipeline = {device, pipeline, api.vkDestroyPipeline};
  return result;
}

}  // namespace

Module::Module(std::shared_ptr<const Device> device, const Bundle& bundle)
    : device_(std::move(device)), plans_(bundle.plans) {
  const Adapter& adapter = device_->adapter();
  if (const auto lacks = adapter.missing(bundle.needs); !lacks.empty()) {
    throw ResourceError("the bundle was made for the target ", quote(bundle.target), ", and ",
                        adapter.properties.deviceName, " lacks ", join(lacks),
                        "; convert the model with --target native on this machine");
  }
  for (const KernelCode& kernel : bundle.kernels) pipelines_.push_back(createPipeline(*device_, kernel));
  uploadWeights(bundle.weights);
  for (const Plan& plan : plans_) {
    for (const Port& input : plan.inputs) {
      if (input.defaultWeight) defaults_[*input.defaultWeight] = bundle.weights[*input.defaultWeight].view();
    }
  }
}

void Module::uploadWeights(const std::vector<Buffer>& weights) {
  if (weights.empty()) return;
  for (const Buffer& weight : weights) {
    const auto bytes = static_cast<int64_t>(weight.size());
    if (blocks_.empty() || blocks_.back()->bytes + bytes > blockBytes)
      blocks_.push_back(std::make_unique<DeviceBuffer>());
    weights_.push_back({blocks_.back().get(), blocks_.back()->bytes, bytes});
    blocks_.back()->bytes += paddedSize(bytes);
  }
  for (const auto& block : blocks_) *block = DeviceBuffer(*device_, block->bytes, DeviceBuffer::Use::Kernels);

  const DeviceBuffer staging(*device_, std::min(stagingBytes, weightBytes()), DeviceBuffer::Use::Staging);
  Commands commands(*device_);
  commands.begin();
  int64_t used = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Place& place = weights_[i];
    for (int64_t done = 0; done < place.bytes;) {
      if (used == staging.bytes) {
        commands.end();
        commands.runAndWait();
        commands.begin();
        used = 0;
      }
      const int64_t length = std::min(place.bytes - done, staging.bytes - used);
      std::memcpy(staging.mapped + used, weights[i].data() + done, length);
      commands.copy(staging, used, *place.buffer, place.offset + done, length);
      used += length;
      done += length;
    }
  }
  commands.end();
  commands.runAndWait();
}

int64_t Module::weightBytes() const {
  int64_t bytes = 0;
  for (const auto& block : blocks_) bytes += block->bytes;
  return bytes;
}

}  // namespace kiln::runtime
