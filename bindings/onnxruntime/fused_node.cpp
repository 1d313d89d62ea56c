#include "bindings/onnxruntime/fused_node.h"

#include <algorithm>

namespace kiln::provider {
namespace {

std::vector<size_t> positionsIn(const Values& values, const kiln_parameter* ports, size_t count) {
  const std::vector<std::string> names = namesOf(values);
  std::vector<size_t> positions;
  for (size_t i = 0; i < count; ++i) {
    positions.push_back(std::ranges::find(names, ports[i].name) - names.begin());
    if (positions.back() == names.size())
      throw std::runtime_error(std::string("the bundle has '") + ports[i].name +
                               "', and its node does not; compile the model again");
  }
  return positions;
}

}  // namespace

FusedNode::FusedNode(const aot::Module& module, Ort::ConstNode node)
    : OrtNodeComputeInfo{}, context_(module) {
  const aot::Function model = module.functions().at(0);
  const kiln_signature signature = model.signature();
  inputPositions_ = positionsIn(node.GetInputs(), signature.parameters, signature.parameter_count);
  outputPositions_ = positionsIn(node.GetOutputs(), signature.results, signature.result_count);
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* kernel) {
    return guarded([&] { static_cast<FusedNode*>(self)->run(Ort::KernelContext(kernel)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::run(const Ort::KernelContext& kernel) {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<kiln_tensor> inputs;
  for (const size_t position : inputPositions_) {
    const Ort::ConstValue value = kernel.GetInput(position);
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    const std::vector<int64_t>& shape = shapes.emplace_back(info.GetShape());
    inputs.push_back({nullptr, info.GetElementType(), shape.size(), shape.data(), value.GetTensorRawData(),
                      value.GetTensorSizeInBytes()});
  }
  const std::scoped_lock lock(mutex_);
  const std::vector<kiln_tensor> outputs = context_.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Ort::UnownedValue value = kernel.GetOutput(outputPositions_[i], outputs[i].shape, outputs[i].rank);
    if (value.GetTensorSizeInBytes() != outputs[i].bytes)
      throw std::runtime_error(std::string("the bundle has another type for '") + outputs[i].name +
                               "'; compile the model again");
    std::copy_n(static_cast<const char*>(outputs[i].data), outputs[i].bytes,
                static_cast<char*>(value.GetTensorMutableRawData()));
  }
}

}  // namespace kiln::provider
