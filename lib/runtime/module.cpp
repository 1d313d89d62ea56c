#include "lib/runtime/module.h"

#include <algorithm>

#include "kiln/support/error.h"
#include "kiln/support/parallel.h"
#include "lib/runtime/memory/transfer.h"
#include "lib/runtime/memory/weights.h"

namespace kiln::runtime {
namespace {

std::vector<std::string> lacksFor(const Bundle& bundle, const DeviceInfo& info) {
  std::vector<std::string> lacks = bundle.needs.lackingIn(info.offer);
  if (info.lacksByTarget.contains(bundle.target)) lacks.push_back(info.lacksByTarget.at(bundle.target));
  return lacks;
}

void checkNeeds(const Device& device, const Bundle& bundle) {
  const DeviceInfo& info = device.info();
  const std::vector<std::string> lacks = lacksFor(bundle, info);
  if (lacks.empty()) return;
  // The bundle's own target may suit the device, if a kernel needs more than that target counts on.
  std::vector<std::string> targets = split(info.targetList, ' ');
  std::erase(targets, bundle.target);
  throw ResourceError("the bundle was made for the target ", quote(bundle.target), ", and ", info.name,
                      " lacks ", join(lacks), "; make it again with --target ",
                      targets.empty() ? "portable" : targets[0],
                      bundle.isForWebGpu() ? ", or open the device that kiln_device_for_bundle gives"
                      : info.isAdopted     ? ", or enable what it needs when creating the device"
                                           : "");
}

}  // namespace

size_t bestVariant(const std::vector<Bundle>& variants, const DeviceInfo& info) {
  const std::vector<std::string> targets = split(info.targetList, ' ');
  const auto rank = [&](const Bundle& variant) {
    return std::pair(!lacksFor(variant, info).empty(),
                     std::ranges::find(targets, variant.target) - targets.begin());
  };
  return std::ranges::min_element(variants, {}, rank) - variants.begin();
}

Module::Module(std::shared_ptr<const Device> device, const Bundle& bundle)
    : device_(std::move(device)), plans_(bundle.plans), kernels_(bundle.namedKernels) {
  checkNeeds(*device_, bundle);
  pipelines_.resize(bundle.kernels.size());
  forEachInParallel(pipelines_.size(),
                    [&](size_t i) { pipelines_[i] = device_->compile(bundle.kernels[i]); });
  weights_ = loadWeights(*device_, bundle.weights, blocks_);
  for (const int64_t bytes : bundle.storageBytes)
    storages_.push_back(
        {blocks_.emplace_back(allocateZeros(*device_, bytes, Memory::Device)).get(), 0, bytes});
  for (const Plan& plan : plans_) {
    for (const Port& input : plan.inputs) {
      if (input.defaultWeight)
        defaults_[*input.defaultWeight] = loaded(bundle.weights[*input.defaultWeight]).view();
    }
  }
}

}  // namespace kiln::runtime
