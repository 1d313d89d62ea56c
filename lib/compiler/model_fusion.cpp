#include "lib/compiler/model_fusion.h"

#include "lib/report/record.h"

namespace kiln {

void addSideBySide(const Ir& part, const std::string& prefix, Ir& whole) {
  // Calls share their bodies, which belong to the part.
  if (countOperators(part).contains("Call"))
    throw UsageError("model_fusion does not go with outlining; leave enable_outlining out");
  const Graph& source = part.getMainGraph();
  Graph& graph = whole.getMainGraph();
  TensorMap copies;
  for (const Tensor* input : source.inputs()) {
    Shape shape = input->shape();
    for (Expr& extent : shape) {
      if (const Atom* size = extent.asAtom()) extent = Expr::size(prefix + size->name);
    }
    copies[input] = graph.addInput(prefix + input->name(), input->type(), shape, input->defaultValue());
  }
  copyOps(source.ops(), graph, copies, false);
  for (const Tensor* output : source.outputs()) {
    const std::string name = prefix + output->name();
    if (!graph.findTensor(name))
      graph.addOp({"Identity", {copyOf(output, graph, copies, false)}, {}, {name}});
    graph.addOutput(graph.findTensor(name));
  }
  whole.info().opset = std::max(whole.info().opset, part.info().opset);
}

}  // namespace kiln
