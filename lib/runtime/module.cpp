#include "lib/runtime/module.h"

#include "kiln/support/error.h"
#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/transfer.h"

namespace kiln::runtime {
namespace {

/// Vulkan promises allocations of 1 GiB. Weights are spread over blocks well below that.
constexpr int64_t blockBytes = int64_t{256} << 20;

void checkNeeds(const Device& device, const Bundle& bundle) {
  const Adapter& adapter = device.adapter();
  std::vector<std::string> lacks = bundle.needs.lackingIn(adapter.offer);
  if (bundle.target == "cpu" && adapter.isTooOldForCpuTarget())
    lacks.push_back(
        concat("a recent compiler (Mesa ", adapter.lavapipeRelease, " would take minutes to start)"));
  if (lacks.empty()) return;
  // The bundle's own target may suit the device, if a kernel needs more than that target counts on.
  std::vector<std::string> targets = split(adapter.targetList, ' ');
  std::erase(targets, bundle.target);
  throw ResourceError("the bundle was made for the target ", quote(bundle.target), ", and ",
                      adapter.properties.deviceName, " lacks ", join(lacks), "; make it again with --target ",
                      targets.empty() ? "portable" : targets[0],
                      device.isAdopted() ? ", or enable what it needs when creating the device" : "");
}

}  // namespace

Module::Module(std::shared_ptr<const Device> device, const Bundle& bundle)
    : device_(std::move(device)), plans_(bundle.plans), kernels_(bundle.namedKernels) {
  checkNeeds(*device_, bundle);
  for (const KernelCode& kernel : bundle.kernels) pipelines_.emplace_back(*device_, kernel);
  uploadWeights(bundle.weights);
  for (const int64_t bytes : bundle.storageBytes) {
    storages_.push_back(
        {&blocks_.emplace_back(*device_, paddedSize(bytes), DeviceBuffer::Use::Kernels), 0, bytes});
    fillWithZeros(*device_, blocks_.back());
  }
  for (const Plan& plan : plans_) {
    for (const Port& input : plan.inputs) {
      if (input.defaultWeight) defaults_[*input.defaultWeight] = bundle.weights[*input.defaultWeight].view();
    }
  }
}

void Module::uploadWeights(const std::vector<Buffer>& weights) {
  std::vector<const char*> sources;
  for (const Buffer& weight : weights) {
    const auto bytes = static_cast<int64_t>(weight.size());
    if (blocks_.empty() || blocks_.back().bytes + bytes > blockBytes) blocks_.emplace_back();
    weights_.push_back({&blocks_.back(), blocks_.back().bytes, bytes});
    sources.push_back(weight.data());
    blocks_.back().bytes += paddedSize(bytes);
  }
  for (DeviceBuffer& block : blocks_) block = DeviceBuffer(*device_, block.bytes, DeviceBuffer::Use::Kernels);
  upload(*device_, weights_, sources);
}

int64_t Module::deviceBytes() const {
  int64_t bytes = 0;
  for (const DeviceBuffer& block : blocks_) bytes += block.bytes;
  return bytes;
}

}  // namespace kiln::runtime
