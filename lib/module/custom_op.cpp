#include "kiln/ir/custom_op.h"

#include "kiln/ir/op_definition.h"

namespace kiln {
namespace {

void defineKernel(OpBuilder& op, const Facts& result, std::string source) {
  Node kernel{.opcode = Opcode::PluginCode, .type = arithmeticType(result.type), .source = std::move(source)};
  for (size_t i = 0; i < op.inputCount(); ++i)
    kernel.operands.push_back(wholeStage(op.program().pin(op.input(i))));
  op.output(result.type, result.shape, [&](const Indices&) { return Value(kernel); }).isPinned = true;
}

}  // namespace

bool registerCustomOp(const CustomOp& custom, int abiVersion) {
  if (!checkAbiVersion(abiVersion)) return false;
  const std::string type = concat(custom.domain, '.', custom.type);
  if (custom.domain.empty() || custom.type.find('.') != std::string::npos || !custom.shapeRule ||
      !custom.decomposition == !custom.glsl) {
    return refuseRegistration(
        concat("the operator ", quote(type),
               " needs a domain, a type with no dot, a shape rule, and either a decomposition or GLSL"));
  }
  if (!admitRegistration("operator", type, isRegisteredOp(type))) return false;
  if (custom.decomposition) registerDecomposition(type, {custom.decomposition, neverWhole, true});
  registerOp(type, [custom](OpBuilder& op) {
    for (size_t i = 0; i < std::max<size_t>(op.inputCount(), 1); ++i) op.input(i);
    const std::vector<Facts> results = custom.shapeRule(op.op());
    if (custom.glsl && !results.empty()) {
      defineKernel(op, results[0], custom.glsl(op.op()));
      return;
    }
    for (size_t i = 0; i < results.size(); ++i)
      op.setOutput(i, op.program().input(results[i].type, results[i].shape));
  });
  return true;
}

}  // namespace kiln
