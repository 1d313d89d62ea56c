#include "lib/bundle/bundle.h"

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
    if (kernel.withMatrices) kernel.withMatrices->source.clear();
  }
}

}  // namespace kiln
