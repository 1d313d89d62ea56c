#include "lib/runtime/module.h"

#include <algorithm>

#include "kiln/support/error.h"
#include "kiln/support/parallel.h"
#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/transfer.h"

namespace kiln::runtime {
namespace {

/// Weights are spread over blocks of this size, because a device may refuse one very large allocation.
constexpr int64_t blockBytes = int64_t{256} << 20;

void checkNeeds(const Device& device, const Bundle& bundle) {
  const DeviceInfo& info = device.info();
  std::vector<std::string> lacks = bundle.needs.lackingIn(info.offer);
  if (info.lacksByTarget.contains(bundle.target)) lacks.push_back(info.lacksByTarget.at(bundle.target));
  if (lacks.empty()) return;
  // The bundle's own target may suit the device, if a kernel needs more than that target counts on.
  std::vector<std::string> targets = split(info.targetList, ' ');
  std::erase(targets, bundle.target);
  throw ResourceError("the bundle was made for the target ", quote(bundle.target), ", and ", info.name,
                      " lacks ", join(lacks), "; make it again with --target ",
                      targets.empty() ? "portable" : targets[0],
                      info.isAdopted ? ", or enable what it needs when creating the device" : "");
}

}  // namespace

Module::Module(std::shared_ptr<const Device> device, const Bundle& bundle)
    : device_(std::move(device)), plans_(bundle.plans), kernels_(bundle.namedKernels) {
  checkNeeds(*device_, bundle);
  pipelines_.resize(bundle.kernels.size());
  forEachInParallel(pipelines_.size(),
                    [&](size_t i) { pipelines_[i] = device_->compile(bundle.kernels[i]); });
  uploadWeights(bundle.weights);
  for (const int64_t bytes : bundle.storageBytes)
    storages_.push_back(
        {blocks_.emplace_back(allocateZeros(*device_, bytes, Memory::Device)).get(), 0, bytes});
  for (const Plan& plan : plans_) {
    for (const Port& input : plan.inputs) {
      if (input.defaultWeight) defaults_[*input.defaultWeight] = bundle.weights[*input.defaultWeight].view();
    }
  }
}

void Module::uploadWeights(const std::vector<Buffer>& weights) {
  std::vector<Place> staged;
  std::vector<const char*> sources;
  for (size_t first = 0, next = 0; first < weights.size(); first = next) {
    int64_t used = 0;
    for (; next < weights.size(); ++next) {
      const auto bytes = static_cast<int64_t>(weights[next].size());
      if (next > first && used + bytes > blockBytes) break;
      weights_.push_back({nullptr, used, bytes});
      used += paddedSize(bytes);
    }
    blocks_.push_back(device_->allocate(used, Memory::Device));
    for (size_t i = first; i < next; ++i) {
      weights_[i].buffer = blocks_.back().get();
      if (blocks_.back()->mapped) {
        std::ranges::copy(weights[i].view(), weights_[i].host());
      } else {
        staged.push_back(weights_[i]);
        sources.push_back(weights[i].data());
      }
    }
  }
  upload(*device_, staged, sources);
}

}  // namespace kiln::runtime
