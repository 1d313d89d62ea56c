// A custom operator in terms of others: com.example.Snake(x) is x + sin(frequency * x)^2 / frequency.
#include <kiln/ir/custom_op.h>

namespace {

std::vector<kiln::Facts> shapeRule(const kiln::Op& op) {
  return {{op.input(0)->type(), op.input(0)->shape()}};
}

kiln::Tensors decompose(kiln::GraphBuilder& builder, const kiln::Op& op) {
  const double frequency = op.attributes().real("frequency", 1);
  kiln::Tensor* wave = builder.add("Sin", {builder.add("Mul", {op.input(0), frequency})});
  return {
      builder.add("Add", {op.input(0), builder.add("Div", {builder.add("Mul", {wave, wave}), frequency})})};
}

const bool registered = kiln::registerCustomOp(
    {.domain = "com.example", .type = "Snake", .shapeRule = shapeRule, .decomposition = decompose});

}  // namespace
