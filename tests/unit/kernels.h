// Small graphs and their kernels, for tests that need no device.
#pragma once

#include <algorithm>

#include "kiln/ir/builder.h"
#include "lib/lower/lower.h"
#include "lib/ops/ops.h"
#include "lib/shader/shader.h"

namespace kiln::test {

/// Gives the output of a graph from its inputs.
using Recipe = std::function<Tensor*(GraphBuilder&, const Tensors&)>;

inline LoweredModel lowered(const std::string& target, const std::vector<Shape>& inputs, const Recipe& recipe,
                            ElementType type = ElementType::Float32) {
  registerBuiltinOps();
  Ir ir("test");
  Graph& graph = ir.getMainGraph();
  for (const Shape& shape : inputs) graph.addInput(concat('x', graph.inputs().size()), type, shape);
  GraphBuilder builder(graph, "");
  graph.addOutput(recipe(builder, graph.inputs()));
  return lower(ir, targetNamed(target), {});
}

inline Tensor* matmul(GraphBuilder& b, const Tensors& x) { return b.add("MatMul", {x[0], x[1]}); }
inline Tensor* softmax(GraphBuilder& b, const Tensors& x) { return b.add("Softmax", {x[0]}); }
inline Tensor* attention(GraphBuilder& b, const Tensors& x) {
  return b.add("MatMul", {b.add("Softmax", {b.add("MatMul", {x[0], x[1]})}), x[2]});
}

inline int64_t count(const shader::Shader& shader, shader::Op op) {
  return std::ranges::count(shader.code, op, &shader::Instruction::op);
}

}  // namespace kiln::test
