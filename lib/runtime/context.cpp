#include "lib/runtime/context.h"

#include <cstring>

#include "kiln/support/error.h"
#include "lib/runtime/memory/ndarray.h"

namespace kiln::runtime {
namespace {

std::vector<std::vector<int64_t>> declaredShapes(const std::vector<Port>& ports) {
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : ports) shapes.push_back(declaredShape(port.shape));
  return shapes;
}

kiln_tensor describe(const std::vector<Port>& ports, const std::vector<std::vector<int64_t>>& shapes,
                     size_t index) {
  const Port& port = itemAt(ports, index);
  const std::vector<int64_t>& shape = shapes[index];
  return {port.name.c_str(), static_cast<int32_t>(port.type), shape.size(), shape.data(), nullptr, 0};
}

}  // namespace

Context::Context(std::shared_ptr<const Module> module, const Plan& plan)
    : module_(std::move(module)),
      plan_(plan),
      signature_(plan.signature()),
      inputShapes_(declaredShapes(plan.inputs)),
      outputShapes_(declaredShapes(plan.outputs)),
      execution_(*module_, plan),
      inputStaging_(module_->device(), Memory::Host),
      outputStaging_(module_->device(), Memory::Host),
      recorder_(module_->device()) {
  signature_.results.clear();  // a context takes no argument for an output
}

int64_t Context::deviceBytes() const {
  return module_->deviceBytes() + execution_.deviceBytes() + inputStaging_.deviceBytes() +
         outputStaging_.deviceBytes();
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
    tensor.data = outputPlaces_[index].host();
    tensor.bytes = outputPlaces_[index].bytes;
  }
  return tensor;
}

void Context::resetState() {
  execution_.states().reset();
  if (!plan_.states.empty()) recorder_.forbidReplay();
}

void Context::writeState(std::span<const kiln_tensor> given) {
  recorder_.forbidReplay();  // a state may move to a larger block
  execution_.states().write(given);
}

void Context::prepareRecording(SizeValues sizes, const std::vector<std::optional<size_t>>& sources) {
  recorder_.forbidReplay();
  inputStaging_.reset();
  SizeValues later = foreseeSizes(plan_, lastRun_.sizes, sizes);
  lastRun_ = {
      .sizes = std::move(sizes), .inputs = {}, .laterSizes = std::move(later), .isCancelled = &isCancelled_};
  const SizeValues& largest = lastRun_.laterSizes.empty() ? lastRun_.sizes : lastRun_.laterSizes;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Port& port = plan_.inputs[i];
    lastRun_.inputs.push_back(
        sources[i] ? inputStaging_.take(countBytes(port.type, evaluate(port.shape, largest))) : Place());
  }
}

void Context::execute(const Execution::Run& run) {
  bool hasRecorded = false;
  ++recordingCount_;
  try {
    recorder_.submit([&] {
      execution_.record(run, recorder_);
      hasRecorded = true;
      outputStaging_.reset();
      outputPlaces_.clear();
      for (size_t i = 0; i < plan_.outputs.size(); ++i) {
        const Place output = execution_.output(i);
        outputShapes_[i] = execution_.outputShape(i);
        recorder_.copy(output, outputPlaces_.emplace_back(outputStaging_.take(output.bytes)));
      }
    });
    recorder_.wait();
  } catch (...) {
    hasResults_ = false;
    if (hasRecorded) execution_.states().reset();
    throw;
  }
}

void Context::run(std::span<const kiln_tensor> given) {
  hasResults_ = false;
  isCancelled_ = false;
  const std::vector<std::optional<size_t>> sources = arrangeByName(signature_, given);
  SizeValues sizes;
  bool hasSameInputs = lastRun_.inputs.size() == sources.size();
  for (size_t i = 0; i < sources.size(); ++i) {
    const Port& port = plan_.inputs[i];
    hasSameInputs = hasSameInputs && sources[i].has_value() == (lastRun_.inputs[i].buffer != nullptr);
    if (!sources[i]) {
      signature_.takeSizes(i, port.type, port.defaultShape, sizes);
      continue;
    }
    const kiln_tensor& input = given[*sources[i]];
    const std::vector<int64_t> shape = shapeFrom(input.rank, input.shape);
    signature_.takeSizes(i, elementTypeOfCode(input.type), shape, sizes);
    checkData([&] { return signature_.describe(i); }, input.data, input.bytes, countBytes(port.type, shape));
  }
  sizes = execution_.states().withSizes(std::move(sizes));

  if (hasSameInputs && recorder_.canReplay() && execution_.adaptTo(sizes)) {
    lastRun_.sizes = std::move(sizes);
  } else {
    prepareRecording(std::move(sizes), sources);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] && given[*sources[i]].bytes > 0)
      std::memcpy(lastRun_.inputs[i].host(), given[*sources[i]].data, given[*sources[i]].bytes);
  }
  if (recorder_.canReplay()) {
    recorder_.replay();
    recorder_.wait();
  } else {
    execute(lastRun_);
  }
  execution_.advanceState();
  hasResults_ = true;
}

std::vector<double> Context::profile() {
  if (!hasResults_) throw UsageError("run the model before profiling it");
  if (!module_->device().info().hasTimestamps) throw ResourceError("the device has no timestamps");
  std::vector<double> milliseconds(plan_.steps.size());
  Execution::Run run = lastRun_;
  run.isCancelled = nullptr;
  run.aroundStep = [&](int64_t index, const std::function<void()>& recordStep) {
    if (plan_.steps[index].writes.empty()) return recordStep();
    milliseconds[index] += recorder_.time(recordStep);
  };
  execute(run);
  return milliseconds;
}

}  // namespace kiln::runtime
