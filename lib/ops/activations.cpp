// Activation functions. Each keeps NaN, and stays finite where a plain exp would overflow.
#include <numbers>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using Activation = Value (*)(const Value&, const Attributes&);

std::map<std::string, Activation> activations;

void registerActivation(const std::string& type, Activation function) {
  activations[type] = function;
  registerOp(type, [function](OpBuilder& op) {
    const Stage& x = op.input(0);
    op.output(x.type, x.shape, [&](const Indices& at) { return function(x(at), op.attributes()); });
  });
}

Value relu(const Value& x) { return where(less(x, 0), 0, x); }
Value sigmoid(const Value& x) { return 1 / (1 + exp(-x)); }
Value softplus(const Value& x) { return relu(x) + apply(Opcode::Log1p, exp(-abs(x))); }
Value elu(const Value& x, double alpha, double scale) {
  return where(less(x, 0), alpha * apply(Opcode::Expm1, x / scale), x);
}

Value gelu(const Value& x, const Attributes& attributes) {
  using namespace std::numbers;
  if (attributes.choice("approximate", {"none", "tanh"}) == "none") {
    return 0.5 * x * (1 + apply(Opcode::Erf, x * (1 / sqrt2)));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  return x * sigmoid((2 * sqrt2 * inv_sqrtpi) * (x + 0.044715 * (x * x * x)));
}

Value shrink(const Value& x, const Attributes& attributes) {
  const Value real = isReal(x.type()) ? x : cast(x, ElementType::Float32);
  const double bias = attributes.real("bias", 0);
  const double threshold = attributes.real("lambd", 0.5);
  return cast(where(less(real, -threshold), real + bias, where(less(threshold, real), real - bias, 0)),
              x.type());
}

void parametricRelu(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& slope = op.input(1);
  requireBroadcastable(op, slope.shape, x.shape);
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Value value = x(at);
    return where(less(value, 0), value * loadBroadcast(slope, at, x.shape), value);
  });
}

Tensors decomposeGelu(GraphBuilder& b, const Op& op) {
  using namespace std::numbers;
  Tensor* x = op.input(0);
  Tensor* curve = nullptr;
  if (op.attributes().text("approximate", "none") == "none") {
    curve = b.add("Erf", {b.add("Div", {x, sqrt2})});
  } else {
    Tensor* cubic = b.add("Add", {x, b.add("Mul", {b.add("Pow", {x, 3.0}), 0.044715})});
    curve = b.add("Tanh", {b.add("Mul", {cubic, sqrt2 * inv_sqrtpi})});
  }
  // Halving comes first, because 2 * x may overflow.
  return {b.add("Mul", {b.add("Mul", {x, 0.5}), b.add("Add", {curve, 1.0})})};
}

Tensors decomposeSwish(GraphBuilder& b, const Op& op) {
  Tensor* x = op.input(0);
  const double alpha = op.attributes().real("alpha", 1);
  return {b.add("Mul", {x, b.add("Sigmoid", {alpha == 1 ? x : b.add("Mul", {x, alpha})})})};
}

Tensors decomposeHardSwish(GraphBuilder& b, const Op& op) {
  return {b.add("Mul", {op.input(0), b.add("HardSigmoid", {op.input(0)}, {{"alpha", 1.0F / 6}})})};
}

Tensor* wherePositive(Backward& b, const Source& positive, const Source& otherwise) {
  return b.add("Where", {b.add("Greater", {b.op.input(0), 0.0}), positive, otherwise});
}

void registerGradients() {
  using B = Backward&;
  const auto alpha = [](B b, float fallback) -> double { return b.op.attributes().real("alpha", fallback); };
  registerGradient("Relu", [](B b) { return wherePositive(b, b.dy, 0.0); });
  registerGradient("LeakyRelu",
                   [=](B b) { return wherePositive(b, b.dy, b.add("Mul", {b.dy, alpha(b, 0.01F)})); });
  registerSlope("Elu",
                [=](B b) { return wherePositive(b, 1.0, b.add("Mul", {b.add("Exp", {b.x}), alpha(b, 1)})); });
  registerGradient("PRelu", [](B b) {
    Tensor* otherwise = b.add("Mul", {b.dy, b.op.input(1 - b.index)});
    return b.unbroadcast(wherePositive(b, b.index == 0 ? b.dy : b.scalar(b.x, 0), otherwise));
  });
  registerSlope("Sigmoid", [](B b) { return b.add("Mul", {b.y, b.add("Sub", {1.0, b.y})}); });
  registerSlope("Softplus", [](B b) { return b.add("Sigmoid", {b.x}); });
  registerGradient("HardSigmoid", [=](B b) {
    Tensor* between = b.add("And", {b.add("Greater", {b.y, 0.0}), b.add("Less", {b.y, 1.0})});
    return b.add("Where", {between, b.add("Mul", {b.dy, alpha(b, 0.2F)}), 0.0});
  });
}

}  // namespace

std::optional<Value> activate(const std::string& type, const Value& x, const Attributes& attributes) {
  return activations.contains(type) ? std::optional(activations.at(type)(x, attributes)) : std::nullopt;
}

void registerActivations() {
  using X = const Value&;
  using With = const Attributes&;
  registerActivation("Celu", [](X x, With a) { return elu(x, a.real("alpha", 1), a.real("alpha", 1)); });
  registerActivation("Elu", [](X x, With a) { return elu(x, a.real("alpha", 1), 1); });
  registerActivation("Gelu", gelu);
  registerActivation("HardSigmoid",
                     [](X x, With a) { return clip(x * a.real("alpha", 0.2F) + a.real("beta", 0.5), 0, 1); });
  registerActivation("HardSwish", [](X x, With) { return x * clip(x * (1.0 / 6) + 0.5, 0, 1); });
  registerActivation("LeakyRelu",
                     [](X x, With a) { return where(less(x, 0), x * a.real("alpha", 0.01F), x); });
  registerActivation("Mish", [](X x, With) { return x * apply(Opcode::Tanh, softplus(x)); });
  registerActivation("Relu", [](X x, With) { return relu(x); });
  registerActivation("Selu", [](X x, With a) {
    return elu(x, a.real("alpha", 1.6732632F), 1) * a.real("gamma", 1.050701F);
  });
  registerActivation("Shrink", shrink);
  registerActivation("Sigmoid", [](X x, With) { return sigmoid(x); });
  registerActivation("Softplus", [](X x, With) { return softplus(x); });
  registerActivation("Softsign", [](X x, With) { return x / (1 + abs(x)); });
  registerActivation("Swish", [](X x, With a) { return x * sigmoid(x * a.real("alpha", 1)); });
  registerActivation("ThresholdedRelu", [](X x, With a) { return where(less(a.real("alpha", 1), x), x, 0); });
  registerOp("PRelu", parametricRelu);

  registerProperties({"Elu", "HardSwish", "LeakyRelu", "PRelu", "Selu"}, {KeepsRange});
  registerProperties({"Relu"}, {KeepsRange, CarriesErrors, KeepsSignOfZero});
  registerProperties({"HardSigmoid", "Sigmoid"}, {Saturates});
  registerProperties({"Gelu", "Mish", "Softplus", "Swish"}, {Averages});
  registerDecomposition("Gelu", {decomposeGelu, 20});
  registerDecomposition("HardSwish", {decomposeHardSwish, 14});
  registerDecomposition("Swish", {decomposeSwish, 24});
  registerGradients();
}

}  // namespace kiln::ops
