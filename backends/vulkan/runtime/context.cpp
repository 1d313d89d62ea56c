#include "kiln/runtime/context.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/runtime/inputs.h"
#include "kiln/support/array.h"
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

/// Places of these sizes, one after another, in a buffer that is made large enough.
std::vector<Place> layOut(const std::vector<int64_t>& sizes, const Device& device, DeviceBuffer& staging) {
  std::vector<Place> places;
  int64_t end = 0;
  for (const int64_t bytes : sizes)
    places.push_back({&staging, std::exchange(end, end + paddedSize(bytes)), bytes});
  grow(staging, device, end, DeviceBuffer::Use::Staging);
  return places;
}

bool isLasting(const std::string& size) { return size.starts_with(std::string(2, lateMark)); }

}  // namespace

Context::Context(std::shared_ptr<const Module> module, const Plan& plan)
    : module_(std::move(module)),
      plan_(plan),
      device_(module_->device()),
      inputShapes_(declaredShapes(plan.inputs)),
      outputShapes_(declaredShapes(plan.outputs)),
      memory_(device_, plan),
      recorder_(device_) {
  for (const Step& step : plan.steps) {
    for (const std::string& name : step.names) {
      if (isLasting(name)) lastingSizes_[name] = 0;
    }
  }
}

int64_t Context::deviceBytes() const {
  return module_->weightBytes() + memory_.deviceBytes() + inputStaging_.bytes + outputStaging_.bytes;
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
    tensor.data = outputStaging_.mapped + outputPlaces_[index].offset;
    tensor.bytes = outputPlaces_[index].bytes;
  }
  return tensor;
}

std::vector<Place> Context::placesOf(const Step& step) {
  std::vector<Place> places;
  for (const auto* ranges : {&step.reads, &step.writes}) {
    for (const BufferRange& range : *ranges) {
      const int64_t offset = evaluate(range.offset, sizes_);
      const int64_t bytes = evaluate(range.bytes, sizes_);
      if (range.isWeight) {
        const Place& whole = module_->weight(range.index);
        if (offset < 0 || bytes < 0 || bytes > whole.bytes - offset)
          throw InputError("it reaches outside a weight");
        places.push_back({whole.buffer, whole.offset + offset, bytes});
      } else {
        places.push_back(ranges == &step.reads ? memory_.toRead(range.index, offset, bytes)
                                               : memory_.toWrite(range.index, offset, bytes, recorder_));
      }
    }
  }
  return places;
}

void Context::flush() {
  canReplay_ = false;
  recorder_.submit();
  recorder_.begin();
}

// The outputs' staging buffer is free until the last step is done.
void Context::readSizesBack(const Step& step, const Place& place) {
  recorder_.copy(place, layOut({place.bytes}, device_, outputStaging_)[0]);
  flush();
  for (size_t i = 0; i < step.names.size(); ++i) {
    sizes_[step.names[i]] =
        std::max<int64_t>(loadScalar(ElementType::Int32, outputStaging_.mapped, i).integer(), 0);
  }
}

void Context::runStep(const Step& step) {
  if (step.kind == Step::Kind::Jump) return;
  if (step.kind == Step::Kind::Check) return checkRequirement(plan_, step.sizes[0], step.label, sizes_);
  const std::vector<int64_t> values = evaluate(step.sizes, sizes_);
  if (step.kind == Step::Kind::Set) {
    for (size_t i = 0; i < values.size(); ++i) sizes_[step.names[i]] = values[i];
    return;
  }
  try {
    const std::vector<Place> places = placesOf(step);
    if (step.kind == Step::Kind::Copy) {
      recorder_.copy(places[0], places[1]);
    } else if (step.kind == Step::Kind::Read) {
      readSizesBack(step, places[0]);
    } else {
      recorder_.dispatch(module_->pipeline(step.kernel), places, step.reads.size(), values,
                         evaluate({step.grid.begin(), step.grid.end()}, sizes_));
    }
  } catch (const Error& error) {
    throw error.within(quote(step.label));
  }
}

void Context::fetchOutputs() {
  std::vector<int64_t> byteCounts;
  for (size_t i = 0; i < plan_.outputs.size(); ++i) {
    outputShapes_[i] = evaluate(plan_.outputs[i].shape, sizes_);
    byteCounts.push_back(countElements(outputShapes_[i]) * byteSize(plan_.outputs[i].type));
  }
  outputPlaces_ = layOut(byteCounts, device_, outputStaging_);
  for (size_t i = 0; i < byteCounts.size(); ++i)
    recorder_.copy(memory_.toRead(plan_.outputs[i].tensor, 0, byteCounts[i]), outputPlaces_[i]);
}

void Context::execute(const std::function<void(int64_t)>& runStep) {
  constexpr size_t mostCommands = 1 << 18;  // bounds the host memory that a long loop takes
  canReplay_ = false;
  checkRequirements(plan_, inputSizes_);
  memory_.plan(inputSizes_);
  sizes_ = inputSizes_;
  sizes_.insert(lastingSizes_.begin(), lastingSizes_.end());
  recorder_.begin();
  // Commands that start or extend a state must not run twice.
  const auto grows = [](const State& state) { return state.shape != state.nextShape; };
  bool repeatable = lastingSizes_.empty() && std::ranges::none_of(plan_.states, grows);
  for (size_t i = 0; !stateSizes_ && i < plan_.states.size(); ++i) {
    const State& state = plan_.states[i];
    recorder_.zero(memory_.toWrite(
        state.tensor, 0, countElements(evaluate(state.shape, sizes_)) * byteSize(state.type), recorder_));
    repeatable = false;
  }
  for (size_t i = 0; i < inputPlaces_.size(); ++i)
    recorder_.copy(inputPlaces_[i],
                   memory_.toWrite(plan_.inputs[i].tensor, 0, inputPlaces_[i].bytes, recorder_));

  canReplay_ = repeatable;
  try {
    for (int64_t index = 0; index < std::ssize(plan_.steps);) {
      const Step& step = plan_.steps[index];
      runStep(index);
      memory_.finishStep(index);
      index = step.kind == Step::Kind::Jump && evaluate(step.sizes[0], sizes_) != 0 ? step.target : index + 1;
      if (recorder_.size() > mostCommands) flush();
    }
    fetchOutputs();
    recorder_.submit();
  } catch (...) {
    // A state may be half written, or half moved to a larger block.
    canReplay_ = false;
    resetState();
    throw;
  }
}

void Context::addStateSizes(SizeValues& sizes) const {
  for (const State& state : plan_.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      const Atom* size = state.shape[axis].asAtom();
      if (!size) continue;
      const bool grows = state.shape[axis] != state.nextShape[axis];
      if (!stateSizes_ && !grows) {
        if (sizes.contains(size->name)) continue;
        throw InputError("no input gives the state ", quote(state.name), " its size ", size->name,
                         "; pin it with --input_shape");
      }
      const int64_t held = stateSizes_ ? stateSizes_->at(size->name) : 0;
      if (sizes.emplace(size->name, held).first->second == held) continue;
      throw InputError("the inputs make ", size->name, ' ', sizes[size->name], ", but it is ", held,
                       " in the state ", quote(state.name), "; reset the state first");
    }
  }
}

// An input may be an output of the last run, so the two have a staging buffer each.
void Context::stageInputs(const std::vector<kiln_tensor>& inputs) {
  std::vector<int64_t> byteCounts;
  for (const kiln_tensor& input : inputs) byteCounts.push_back(static_cast<int64_t>(input.bytes));
  inputPlaces_ = layOut(byteCounts, device_, inputStaging_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].bytes > 0)
      std::memcpy(inputStaging_.mapped + inputPlaces_[i].offset, inputs[i].data, inputs[i].bytes);
  }
}

void Context::run(std::span<const kiln_tensor> given) {
  hasResults_ = false;
  const std::vector<kiln_tensor> inputs = arrangeInputs(*module_, plan_, given);
  SizeValues sizes = readSizes(plan_, inputs);
  addStateSizes(sizes);
  canReplay_ = canReplay_ && sizes == inputSizes_ && (stateSizes_ || plan_.states.empty());
  inputSizes_ = std::move(sizes);
  stageInputs(inputs);
  if (canReplay_) {
    recorder_.replay();
  } else {
    execute([this](int64_t index) { runStep(plan_.steps[index]); });
  }
  for (auto& [name, value] : lastingSizes_) value = sizes_.at(name);
  stateSizes_.emplace();
  for (const State& state : plan_.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      if (const Atom* size = state.shape[axis].asAtom())
        (*stateSizes_)[size->name] = evaluate(state.nextShape[axis], sizes_);
    }
  }
  hasResults_ = true;
}

std::vector<double> Context::profile() {
  if (!hasResults_) throw UsageError("run the model before profiling it");
  if (!device_.adapter().hasTimestamps) throw ResourceError("the device has no timestamps");
  const VulkanApi& api = device_.api();
  const VkQueryPoolCreateInfo info{
      VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, 2, 0};
  const Owned<VkQueryPool> pool(device_, api.vkCreateQueryPool, api.vkDestroyQueryPool, info,
                                "create timestamps");
  std::vector<double> milliseconds(plan_.steps.size());
  execute([&](int64_t index) {
    const Step& step = plan_.steps[index];
    if (step.writes.empty()) return runStep(step);
    flush();
    api.vkCmdResetQueryPool(recorder_.handle(), pool.get(), 0, 2);
    api.vkCmdWriteTimestamp(recorder_.handle(), VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool.get(), 0);
    runStep(step);
    api.vkCmdWriteTimestamp(recorder_.handle(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool.get(), 1);
    flush();
    std::array<uint64_t, 2> ticks{};
    check(api.vkGetQueryPoolResults(device_.handle(), pool.get(), 0, 2, sizeof ticks, ticks.data(), 8,
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "read timestamps");
    milliseconds[index] +=
        static_cast<double>(ticks[1] - ticks[0]) * device_.adapter().properties.limits.timestampPeriod / 1e6;
  });
  return milliseconds;
}

}  // namespace kiln::runtime
