#include "lib/bundle/bundle.h"

#include <tuple>

#include "lib/bundle/share_matrices.h"

namespace kiln {

std::vector<Signature> Bundle::signatures() const {
  std::vector<Signature> list;
  for (const Plan& plan : plans) list.push_back(plan.signature());
  for (const Kernel& kernel : namedKernels) list.push_back(kernel.signature);
  for (const ComputeGraph& graph : graphs) list.push_back(graph.signature);
  return list;
}

void Bundle::dropSources() {
  for (KernelCode& kernel : kernels) {
    kernel.source.clear();
    if (kernel.secondForm) kernel.secondForm->source.clear();
  }
}

std::vector<const Bundle*> Bundle::allVariants() const {
  std::vector<const Bundle*> all{this};
  for (const Bundle& variant : variants) all.push_back(&variant);
  return all;
}

const Bundle* Bundle::variantFor(const std::string& name) const {
  for (const Bundle* variant : allVariants()) {
    if (variant->target == name) return variant;
  }
  return nullptr;
}

Bundle Bundle::only(const std::string& name) const {
  Bundle alone = variantFor(name) ? *variantFor(name) : *this;
  alone.variants.clear();
  std::tie(alone.producer, alone.metadata, alone.properties, alone.blobs) =
      std::tie(producer, metadata, properties, blobs);
  return alone;
}

void Bundle::addVariant(Bundle variant) {
  if (target.empty()) return void(*this = std::move(variant));
  variants.push_back(std::move(variant));
  // Writing would do this too, but until then each variant would hold its own copy of the weights.
  std::vector<Weight*> all;
  for (Bundle* each : {this, &variants.back()}) {
    for (Weight& weight : each->weights) all.push_back(&weight);
  }
  shareMatrices(all);
}

}  // namespace kiln
