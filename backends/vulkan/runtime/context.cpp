#include "kiln/runtime/context.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/runtime/inputs.h"
#include "kiln/support/error.h"

namespace kiln::runtime {
namespace {

std::vector<std::vector<int64_t>> declaredShapes(const std::vector<Port>& ports) {
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : ports) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    for (const Expr& extent : port.shape) shape.push_back(extent.isConstant() ? extent.constant() : -1);
  }
  return shapes;
}

kiln_tensor describe(const std::vector<Port>& ports, const std::vector<std::vector<int64_t>>& shapes,
                     size_t index) {
  if (index >= ports.size())
    throw UsageError("the index ", index, " is out of range; there are ", ports.size());
  return {ports[index].name.c_str(),
          static_cast<int32_t>(ports[index].type),
          shapes[index].size(),
          shapes[index].data(),
          nullptr,
          0};
}

template <typename Number>
void appendBytes(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Context::Context(std::shared_ptr<const Module> module, const Plan& plan)
    : module_(std::move(module)),
      plan_(plan),
      device_(module_->device()),
      inputShapes_(declaredShapes(plan.inputs)),
      outputShapes_(declaredShapes(plan.outputs)),
      commands_(device_) {
  allocateDescriptorSets();
}

kiln_tensor Context::describeInput(size_t index) const {
  kiln_tensor tensor = describe(plan_.inputs, inputShapes_, index);
  if (const auto& weight = plan_.inputs[index].defaultWeight) {
    tensor.data = module_->defaultData(*weight).data();
    tensor.bytes = module_->defaultData(*weight).size();
  }
  return tensor;
}

kiln_tensor Context::output(size_t index) const {
  kiln_tensor tensor = describe(plan_.outputs, outputShapes_, index);
  if (hasResults_) {
    tensor.data = staging_.mapped + stagingOffsets_[plan_.inputs.size() + index];
    tensor.bytes = memory_.bytes[plan_.outputs[index].tensor];
  }
  return tensor;
}

void Context::allocateDescriptorSets() {
  const VulkanApi& api = device_.api();
  std::vector<VkDescriptorSetLayout> layouts;
  VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0};
  for (const Dispatch& step : plan_.steps) {
    const Pipeline& pipeline = module_->pipeline(step.kernel);
    layouts.push_back(pipeline.setLayout.get());
    if (pipeline.access == BufferAccess::Descriptors)
      size.descriptorCount += step.reads.size() + step.writes.size();
  }
  if (size.descriptorCount == 0) return;
  const auto count = static_cast<uint32_t>(layouts.size());
  const VkDescriptorPoolCreateInfo pool{
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, count, 1, &size};
  descriptorPool_ = {device_, api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool, pool,
                     "create a descriptor pool"};
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                         descriptorPool_.get(), count, layouts.data()};
  descriptorSets_.resize(count);
  check(api.vkAllocateDescriptorSets(device_.handle(), &info, descriptorSets_.data()),
        "allocate descriptors");
}

std::vector<Place> Context::placesOf(const Dispatch& step) const {
  std::vector<Place> places;
  for (const auto* ranges : {&step.reads, &step.writes}) {
    for (const BufferRange& range : *ranges) {
      const Place whole = range.isWeight
                              ? module_->weight(range.index)
                              : Place{&arena_, memory_.offsets[range.index], memory_.bytes[range.index]};
      const int64_t offset = evaluate(range.offset, sizes_);
      const int64_t bytes = evaluate(range.bytes, sizes_);
      if (offset < 0 || bytes < 0 || bytes > whole.bytes - offset)
        throw InputError("the step ", quote(step.label), " reaches outside a tensor");
      places.push_back({whole.buffer, whole.offset + offset, bytes});
    }
  }
  return places;
}

void Context::prepare(const SizeValues& sizes) {
  prepared_ = false;
  checkRequirements(plan_, sizes);
  sizes_ = sizes;
  memory_ = planMemory(plan_, sizes);
  stagingOffsets_.clear();
  int64_t stagingBytes = 0;
  for (const auto* ports : {&plan_.inputs, &plan_.outputs}) {
    for (const Port& port : *ports) {
      const int64_t bytes = memory_.bytes[port.tensor];
      if (bytes != evaluate(product(port.shape) * byteSize(port.type), sizes))
        throw InputError(quote(port.name), " does not fit its tensor");
      stagingOffsets_.push_back(std::exchange(stagingBytes, stagingBytes + paddedSize(bytes)));
    }
  }
  const auto grow = [&](DeviceBuffer& buffer, int64_t bytes, DeviceBuffer::Use use) {
    if (buffer.bytes >= bytes) return;
    buffer = {};  // first, so that the old and the new need not fit together
    buffer = {device_, bytes, use};
  };
  grow(arena_, memory_.arenaBytes, DeviceBuffer::Use::Kernels);
  grow(staging_, stagingBytes, DeviceBuffer::Use::Staging);

  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Dispatch& step = plan_.steps[index];
    if (module_->pipeline(step.kernel).access != BufferAccess::Descriptors) continue;
    uint32_t binding = 0;
    for (const Place& place : placesOf(step)) {
      const uint32_t most = device_.adapter().properties.limits.maxStorageBufferRange;
      if (std::cmp_greater(place.bytes, most)) {
        throw ResourceError(
            quote(step.label), " needs a tensor of ", place.bytes, " bytes, and the device binds at most ",
            most, "; use smaller inputs, or pin their shapes with --input_shape so that it is split");
      }
      // A range may not be empty, and is whole words so that a driver that counts in words sees all of it.
      const VkDescriptorBufferInfo range{
          place.buffer->buffer.get(), static_cast<VkDeviceSize>(place.offset),
          static_cast<VkDeviceSize>(std::max<int64_t>((place.bytes + 3) / 4 * 4, 8))};
      const VkWriteDescriptorSet write{VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       nullptr,
                                       descriptorSets_[index],
                                       binding++,
                                       0,
                                       1,
                                       VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       nullptr,
                                       &range,
                                       nullptr};
      device_.api().vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
    }
  }
  record(commands_, VK_NULL_HANDLE);
  for (size_t i = 0; i < plan_.outputs.size(); ++i)
    outputShapes_[i] = evaluate(plan_.outputs[i].shape, sizes);
  prepared_ = true;
}

void Context::recordStep(const Commands& commands, size_t index) const {
  const VulkanApi& api = device_.api();
  const Dispatch& step = plan_.steps[index];
  const Pipeline& pipeline = module_->pipeline(step.kernel);
  const std::vector<int64_t> grid = evaluate({step.grid.begin(), step.grid.end()}, sizes_);
  if (std::ranges::min(grid) <= 0) return;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (std::cmp_greater(grid[axis], device_.adapter().properties.limits.maxComputeWorkGroupCount[axis])) {
      throw ResourceError(quote(step.label), " needs the grid ", grid, ", which is too large for the device");
    }
  }

  std::string constants;
  api.vkCmdBindPipeline(commands.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.pipeline.get());
  if (pipeline.access == BufferAccess::Addresses) {
    for (const Place& place : placesOf(step)) appendBytes(constants, place.buffer->address + place.offset);
  } else {
    api.vkCmdBindDescriptorSets(commands.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout.get(), 0,
                                1, &descriptorSets_[index], 0, nullptr);
  }
  for (const int64_t size : evaluate(step.sizes, sizes_)) {
    if (!std::in_range<int32_t>(size))
      throw InputError(quote(step.label), " has the size ", size, ", which is over 32 bits");
    appendBytes(constants, static_cast<int32_t>(size));
  }
  if (!constants.empty()) {
    api.vkCmdPushConstants(commands.handle(), pipeline.layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           constants.size(), constants.data());
  }
  api.vkCmdDispatch(commands.handle(), grid[0], grid[1], grid[2]);
}

void Context::record(Commands& commands, VkQueryPool timestamps) const {
  const VulkanApi& api = device_.api();
  const auto mark = [&](size_t index) {
    if (timestamps == VK_NULL_HANDLE) return;
    api.vkCmdWriteTimestamp(commands.handle(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, index);
    commands.barrier();
  };
  commands.begin();
  if (timestamps != VK_NULL_HANDLE)
    api.vkCmdResetQueryPool(commands.handle(), timestamps, 0, plan_.steps.size() + 1);
  auto staged = stagingOffsets_.begin();
  for (const Port& input : plan_.inputs)
    commands.copy(staging_, *staged++, arena_, memory_.offsets[input.tensor], memory_.bytes[input.tensor]);
  commands.barrier();
  mark(0);
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    if (memory_.barrierBefore[index]) commands.barrier();
    recordStep(commands, index);
    mark(index + 1);
  }
  commands.barrier();
  for (const Port& output : plan_.outputs)
    commands.copy(arena_, memory_.offsets[output.tensor], staging_, *staged++, memory_.bytes[output.tensor]);
  commands.end();
}

void Context::run(std::span<const kiln_tensor> given) {
  hasResults_ = false;
  std::vector<kiln_tensor> inputs = arrangeInputs(*module_, plan_, given);
  const SizeValues sizes = readSizes(plan_, inputs);
  std::vector<std::string> saved(inputs.size());
  if (!prepared_ || sizes != sizes_) {
    // An input may be an output of the last run, whose memory is about to move.
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto* data = static_cast<const char*>(inputs[i].data);
      if (!data || std::less()(data, staging_.mapped) || !std::less()(data, staging_.mapped + staging_.bytes))
        continue;
      inputs[i].data = saved[i].assign(data, inputs[i].bytes).data();
    }
    prepare(sizes);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].bytes > 0)
      std::memcpy(staging_.mapped + stagingOffsets_[i], inputs[i].data, inputs[i].bytes);
  }
  commands_.runAndWait();
  hasResults_ = true;
}

std::vector<double> Context::profile() {
  if (!hasResults_) throw UsageError("run the model before profiling it");
  if (!device_.adapter().hasTimestamps) throw ResourceError("the device has no timestamps");
  const VulkanApi& api = device_.api();
  std::vector<uint64_t> ticks(plan_.steps.size() + 1);
  const VkQueryPoolCreateInfo info{
      VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP,
      static_cast<uint32_t>(ticks.size()),      0};
  const Owned<VkQueryPool> pool(device_, api.vkCreateQueryPool, api.vkDestroyQueryPool, info,
                                "create timestamps");
  Commands commands(device_);
  record(commands, pool.get());
  commands.runAndWait();
  check(api.vkGetQueryPoolResults(device_.handle(), pool.get(), 0, ticks.size(), 8 * ticks.size(),
                                  ticks.data(), 8, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
  std::vector<double> milliseconds;
  for (size_t i = 1; i < ticks.size(); ++i) {
    milliseconds.push_back(static_cast<double>(ticks[i] - ticks[i - 1]) *
                           device_.adapter().properties.limits.timestampPeriod / 1e6);
  }
  return milliseconds;
}

}  // namespace kiln::runtime
