// Exponentials and logarithms that stay accurate where the plain formulas cancel or overflow.
#include <limits>

#include "lib/ops/passes.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;

/// `nearZero` is a formula that does not cancel for small inputs, and `elsewhere` is the plain one.
using Formula = Tensor* (*)(GraphBuilder&, Tensor*);

void registerAccurateNearZero(const std::string& type, Opcode opcode, Formula nearZero, Formula elsewhere) {
  registerOp(type, [opcode](OpBuilder& op) {
    const Stage& x = op.input(0);
    op.output(x.type, x.shape, [&](const Indices& at) { return apply(opcode, x(at)); });
  });
  const auto decomposed = [=](GraphBuilder& b, const Op& op) -> Tensors {
    const ElementType stored = op.output()->type();
    Tensor* x = b.add("Cast", {op.input(0)}, toType(arithmeticType(stored)));
    Tensor* isSmall = b.add("Less", {b.add("Abs", {x}), 0.5});
    return {b.add("Cast", {b.add("Where", {isSmall, nearZero(b, x), elsewhere(b, x)})}, toType(stored))};
  };
  registerDecomposition(type, {decomposed, 29});
}

/// exp(x) - 1 is 2t / (1 - t), with t = tanh(x / 2).
Tensor* expm1ByTanh(GraphBuilder& b, Tensor* x) {
  Tensor* t = b.add("Tanh", {b.add("Mul", {x, 0.5})});
  return b.add("Div", {b.add("Add", {t, t}), b.add("Sub", {1.0, t})});
}

/// log(1 + x) is 2 atanh(x / (2 + x)).
Tensor* log1pByAtanh(GraphBuilder& b, Tensor* x) {
  return b.add("Mul", {b.add("Atanh", {b.add("Div", {x, b.add("Add", {x, 2.0})})}), 2.0});
}

/// log(exp(left) + exp(right))
Value logAddExp(const Value& left, const Value& right) {
  const Value most = apply(Max, left, right);
  return where(equal(abs(most), std::numeric_limits<double>::infinity()), most,
               most + apply(Log1p, exp(apply(Min, left, right) - most)));
}

// One shift for a whole row would make the early prefixes underflow if the maximum comes late.
void cumulativeLogSumExp(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  const ElementType wide = arithmeticType(x.type);
  const Pass pass = [&](const Stages& states, const Expr& stride) -> Stages {
    const Stage& before = *states[0];
    return {&op.program().pin(op.compute(wide, x.shape, [&](const Indices& at) {
      const Expr source = at[axis] - stride;
      return guard({source}, logAddExp(before(replaced(at, axis, source)), before(at)), before(at));
    }))};
  };
  const Stages folded =
      repeatGrowing(op, {&op.compute(wide, x.shape, std::cref(x))}, 1, 2, x.shape[axis], pass);
  op.output(x.type, x.shape, std::cref(*folded[0]));
}

}  // namespace

void registerLogarithms() {
  registerAccurateNearZero("Expm1", Expm1, expm1ByTanh,
                           [](GraphBuilder& b, Tensor* x) { return b.add("Sub", {b.add("Exp", {x}), 1.0}); });
  registerAccurateNearZero("Log1p", Log1p, log1pByAtanh,
                           [](GraphBuilder& b, Tensor* x) { return b.add("Log", {b.add("Add", {x, 1.0})}); });
  registerOp("LogCumSumExp", cumulativeLogSumExp);

  registerProperties({"Log1p"}, {NeedsAllDigits});
  registerSlope("Expm1", [](Backward& b) { return b.add("Exp", {b.x}); });
  registerGradient("Log1p", [](Backward& b) { return b.add("Div", {b.dy, b.add("Add", {b.x, 1.0})}); });
}

}  // namespace kiln::ops
