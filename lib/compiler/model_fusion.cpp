#include "lib/compiler/model_fusion.h"

#include "lib/bundle/merge.h"
#include "lib/compiler/plugins.h"
#include "lib/compiler/transform.h"

namespace kiln {
namespace {

/// Copies a model into another, with `prefix` before the names of its inputs, outputs and sizes.
void addSideBySide(const Ir& part, const std::string& prefix, Ir& whole) {
  // Calls share their bodies, which belong to the part.
  if (countOperators(part).contains("Call"))
    throw UsageError("model_fusion does not go with outlining; leave enable_outlining out");
  const Graph& source = part.getMainGraph();
  Graph& graph = whole.getMainGraph();
  TensorMap copies;
  for (const Tensor* input : source.inputs()) {
    Shape shape = input->shape();
    for (Expr& dimension : shape) {
      if (const Atom* size = dimension.asAtom()) dimension = Expr::size(prefix + size->name);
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

Bundle mergeVariants(const std::vector<Compilation>& parts, const std::string& target) {
  Bundle whole;
  whole.producer = parts[0].bundle->producer;
  whole.target = target;
  for (size_t i = 0; i < parts.size(); ++i) {
    Bundle part = parts[i].bundle->only(target);
    part.plans[0].name = concat("graph", i);
    merge(std::move(part), "", whole);
  }
  return whole;
}

}  // namespace

Compilation fuseModels(const std::vector<Compilation>& parts, const CompileOptions& options) {
  const auto lock = lockRegistries();
  Compilation whole;
  whole.ir = std::make_unique<Ir>("model_fusion");
  whole.ir->info().opset = 0;
  whole.ir->rules() = options.import.rules;
  for (size_t i = 0; i < parts.size(); ++i) addSideBySide(*parts[i].ir, concat("graph", i, '/'), *whole.ir);
  if (options.makesBundle) {
    whole.bundle.emplace();
    for (const std::string& target : options.targets) whole.bundle->addVariant(mergeVariants(parts, target));
  }
  if (options.makesExport)
    whole.exported = exportModel(*exportable(*whole.ir, options.passes), options.exportPath);
  return whole;
}

}  // namespace kiln
