#include "lib/bundle/bundle.h"

namespace kiln {

Signature Plan::signature() const {
  Signature result{FunctionKind::Model, name};
  for (const Port& port : inputs)
    result.parameters.push_back(
        {port.name, port.type, port.shape, Passing::Either, port.defaultWeight.has_value()});
  for (const Port& port : outputs) result.results.push_back({port.name, port.type, port.shape});
  return result;
}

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
