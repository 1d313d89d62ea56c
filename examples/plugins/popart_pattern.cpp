// A pattern written against PopART's headers, in C++14: turns Relu(x) into (x + |x|) / 2.
#include <popart/op/abs.hpp>
#include <popart/op/add.hpp>
#include <popart/op/relu.hpp>
#include <popart/patterns/patterns.hpp>

namespace {

using namespace popart;

class SpellOutRelu : public PreAliasPattern {
 public:
  bool matches(Op* op) const override {
    return op->isConvertibleTo<ReluOp>() && op->inInfo(0).dataType() == DataType::FLOAT;
  }

  std::vector<const Tensor*> touches(Op* /*op*/) const override { return {}; }

  bool apply(Op* relu) const override {
    Graph& graph = relu->getGraph();
    const TensorId x = relu->inId(ReluOp::getInIndex());
    const TensorId y = relu->outId(ReluOp::getOutIndex());
    const TensorId magnitude = graph.getIr().createIntermediateTensorId(y);
    const TensorId sum = graph.getIr().createIntermediateTensorId(y);
    const TensorId half = graph.getIr().createIntermediateTensorId(y);
    const float value = 0.5F;
    graph.getTensors().addConstInit(half, {DataType::FLOAT, {}}, &value);
    graph.createConnectedOp<AbsOp>({{0, x}}, {{0, magnitude}}, Onnx::Operators::Abs_6, relu->settings);
    graph.createConnectedOp<AddOp>({{0, x}, {1, magnitude}}, {{0, sum}}, Onnx::Operators::Add_7,
                                   relu->settings);

    Op* product = makeReplacementOpInIr(Onnx::Operators::Mul_7, relu);
    relu->disconnectAllInputs();
    relu->disconnectAllOutputs();
    graph.eraseOp(relu->id);
    product->connectInTensor(0, sum);
    product->connectInTensor(1, half);
    product->connectOutTensor(0, y);
    product->setup();
    logging::debug("spelled out {}", y);
    return true;
  }
};

const PatternCreator<SpellOutRelu> creator("SpellOutRelu");

}  // namespace
