#include "kiln/ir/loop_builder.h"

namespace kiln {

LoopBuilder::LoopBuilder(Graph& outer, const std::string& name, Tensor* trips, Tensor* condition,
                         const std::string& bodyName)
    : GraphBuilder(
          outer.getIr().addGraph(bodyName.empty() ? outer.getIr().uniqueName("loop_body") : bodyName), name),
      outer_(outer),
      spec_{"Loop", {trips, condition}, {{"body", &graph()}}, {}, name} {
  graph().addLoopCounter();
}

Tensor* LoopBuilder::carry(Tensor* initial, const Integers& varyingAxes) {
  Shape shape = initial->shape();
  for (const int64_t axis : varyingAxes)
    shape[axis] = graph().localSize(concat(spec_.inputs.size(), '.', axis));
  spec_.inputs.push_back(initial);
  return graph().addInput("", initial->type(), shape);
}

Tensor* LoopBuilder::capture(Tensor* outer) {
  Tensor*& inner = captures_[outer];
  if (inner || !outer) return inner;
  if (outer->facts().value) return inner = graph().addWeight(*outer->facts().value);
  spec_.inputs.push_back(outer);
  ++capturedCount_;
  return inner = graph().addParameter("", *outer);
}

Op* LoopBuilder::finish(Tensor* condition, const Tensors& results, Strings outputNames) {
  graph().addOutput(condition ? condition : graph().addWeight(Array::ofIntegers(ElementType::Bool, {}, {1})));
  for (Tensor* result : results) graph().addOutput(result);
  spec_.attributes["captured"] = capturedCount_;
  spec_.outputNames = std::move(outputNames);
  spec_.outputNames.resize(results.size());
  return outer_.addOp(std::move(spec_));
}

}  // namespace kiln
