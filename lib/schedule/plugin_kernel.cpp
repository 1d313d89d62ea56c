// The names here are those that <kiln/ir/custom_op.h> promises to a plugin's code.
#include "kiln/support/text.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

void defineLoader(Emitter& emitter, const std::string& name, const Stage& input) {
  Builder& b = emitter.builder();
  const Expr count = product(input.shape);
  b.block({.op = shader::Op::Function, .format = shader::registerType(input.type), .name = name},
          [&](Id index) {
            const Id clamped =
                b.apply(Opcode::Max, {b.apply(Opcode::Min, {index, b.index(count - 1)}), b.integer(0)});
            b.add({.op = shader::Op::Return,
                   .operands = {emitter.tensors().loadAt(input, b.bind(clamped, max(count, 1)))}});
          });
}

void defineShape(Builder& b, const std::string& name, const Stage& stage) {
  Ids dimensions;
  for (const Expr& dimension : stage.shape) dimensions.push_back(b.index(dimension));
  b.add({.op = shader::Op::PluginArray, .operands = dimensions, .name = name + "_shape"});
}

}  // namespace

void emitPluginKernel(Emitter& emitter, const Stage& kernel) {
  Builder& b = emitter.builder();
  const std::vector<Value>& inputs = kernel.body->operands;
  for (size_t i = 0; i < inputs.size(); ++i) defineLoader(emitter, concat("input", i), *inputs[i]->stage);
  const Expr index = invocationIndex(b, product(kernel.shape));
  for (size_t i = 0; i < inputs.size(); ++i) defineShape(b, concat("input", i), *inputs[i]->stage);
  defineShape(b, "output", kernel);
  const Id value = b.add({.op = shader::Op::PluginCode,
                          .type = shader::registerType(kernel.type),
                          .operands = {b.index(index)},
                          .name = kernel.body->source});
  emitter.tensors().store(unflatten(index, kernel.shape), value);
}

}  // namespace kiln::codegen
