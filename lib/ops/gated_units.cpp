// Gated linear units: an activation of one input, times another input.
#include "kiln/ops/common.h"

namespace kiln::ops {
namespace {

/// The unit's attributes are its activation's.
void registerGatedUnit(const std::string& type, const std::string& activation, int64_t firstOpset) {
  registerOp(type, [activation](OpBuilder& op) {
    const Stage& gate = op.input(0);
    const Stage& linear = requireShape(op, 1, gate.shape);
    op.output(gate.type, gate.shape, [&](const Indices& at) {
      return *activate(activation, gate(at), op.attributes()) * linear(at);
    });
  });
  const auto decomposed = [activation](GraphBuilder& b, const Op& op) -> Tensors {
    const ElementType stored = op.output()->type();
    const auto as = [&](ElementType wanted, Tensor* x) {
      return x->type() == wanted ? x : b.add("Cast", {x}, toType(wanted));
    };
    Tensor* gate = b.add(activation, {as(arithmeticType(stored), op.input(0))}, op.attributes());
    return {as(stored, b.add("Mul", {gate, as(gate->type(), op.input(1))}))};
  };
  registerDecomposition(type, {decomposed, firstOpset});
}

}  // namespace

void registerGatedUnits() {
  registerGatedUnit("GeGLU", "Gelu", 29);
  registerGatedUnit("SwiGLU", "Swish", 28);
}

}  // namespace kiln::ops
