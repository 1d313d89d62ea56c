// Gated linear units: an activation of one input, times another input.
#include "lib/ops/common.h"
#include "lib/ops/graph_helpers.h"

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
    Tensor* gate = b.add(activation, {castTo(b, op.input(0), arithmeticType(stored))}, op.attributes());
    return {castTo(b, b.add("Mul", {gate, castTo(b, op.input(1), gate->type())}), stored)};
  };
  registerDecomposition(type, {decomposed, firstOpset});
}

}  // namespace

void registerGatedUnits() {
  registerGatedUnit("GeGLU", "Gelu", 29);
  registerGatedUnit("SwiGLU", "Swish", 28);
}

}  // namespace kiln::ops
