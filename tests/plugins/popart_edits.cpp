// Transforms that edit a graph through PopART's interface.
#include <popart/ir.hpp>
#include <popart/op/negate.hpp>
#include <popart/op/relu.hpp>
#include <popart/transforms/transform.hpp>

namespace {

using namespace popart;

class Edit : public Transform {
 public:
  Edit(std::string name, void (*action)(Graph&, Op&)) : name_(std::move(name)), action_(action) {}
  std::size_t getId() const override { return std::hash<std::string>()(name_); }
  std::string getName() const override { return name_; }

  bool apply(Graph& graph) const override {
    for (const auto& entry : graph.getOps()) {
      if (!entry.second->isConvertibleTo<ReluOp>()) continue;
      action_(graph, *entry.second);
      break;
    }
    return true;
  }

 private:
  std::string name_;
  void (*action_)(Graph&, Op&);
};

void negateAfter(Graph& graph, Op& relu) {
  const TensorId output = relu.outId(0);
  relu.disconnectAllOutputs();
  relu.createAndConnectOutTensor(0, "between");
  relu.setup();
  Op* negate =
      graph.getOp(graph.moveIntoGraph(std::make_unique<NegateOp>(Onnx::Operators::Neg_6, relu.settings)));
  negate->connectInTensor(0, "between");
  negate->connectOutTensor(0, output);
  negate->setup();
  if (graph.getTensor(output)->getProducer() != negate || relu.outTensor(0)->consumers.getTotal() != 1)
    throw error("{} is stale", output);
}

void bypassProducer(Graph& graph, Op& relu) {
  const Op* producer = relu.inTensor(0)->getProducer();
  graph.replaceTensor(producer->outId(0), producer->inId(0));
  graph.eraseOp(producer->id);
}

bool registerAll() {
  Transform::registerTransform(new Edit("NegateAfter", negateAfter));
  Transform::registerTransform(new Edit("Bypass", bypassProducer));
  Transform::registerTransform(new Edit("Erase", [](Graph& graph, Op& relu) { graph.eraseOp(relu.id); }));
  return Transform::registerTransform(new Edit("Halve", [](Graph& graph, Op&) {
    *static_cast<float*>(graph.getTensor("k")->tensorData()->data()) /= 2;
  }));
}

const bool registered = registerAll();

}  // namespace
