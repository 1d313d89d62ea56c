#include <algorithm>

#include "kiln/ir/loop_builder.h"
#include "transforms/transforms.h"

namespace kiln {

bool addMainLoop(Ir& ir, int64_t steps) {
  if (steps == 1) return false;
  const Graph& old = ir.getMainGraph();
  Graph& main = ir.addGraph(old.name());
  const bool nameIsTaken = std::ranges::count(ir.getAllGraphs(), "stepGraph", &Graph::name) > 0;
  LoopBuilder loop(main, "stepLoop", main.addWeight(wholeNumber(steps)), nullptr,
                   nameIsTaken ? "" : "stepGraph");

  TensorMap copies;
  for (const Tensor* input : old.inputs()) {
    // An input with a default is a weight that may be overridden, so every step shares it.
    const bool isShared = input->defaultValue().has_value();
    const Shape shape = isShared ? input->shape() : joined({steps}, input->shape());
    Tensor* whole = loop.capture(main.addInput(input->name(), input->type(), shape, input->defaultValue()));
    copies[input] =
        isShared ? whole
                 : loop.graph().addOp({"Gather", {whole, loop.iteration()}, {}, {input->name()}})->output();
  }
  copyOps(old.ops(), loop.graph(), copies, true);

  Tensors results;
  Strings names;
  for (const Tensor* output : old.outputs()) {
    if (output->isInput() || std::ranges::count(names, output->name()) > 0) continue;
    results.push_back(copyOf(output, loop.graph(), copies, true));
    names.push_back(output->name());
  }
  try {
    if (!results.empty()) loop.finish(nullptr, results, names);
  } catch (const InputError& error) {
    throw error.within("the loop of --batches_per_step");
  }
  for (const Tensor* output : old.outputs()) main.addOutput(main.findTensor(output->name()));
  ir.setMainGraph(main);
  return true;
}

}  // namespace kiln
