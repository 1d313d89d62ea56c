#include "backends/vulkan/printer/glsl.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {

void emitScatter(Emitter& emitter, Buffers& buffers, const Stage& kernel) {
  Shader& shader = emitter.shader();
  const Node& node = *kernel.body.get();
  const size_t parallelCount = node.indices.size() - node.orderedCount;
  const AxisGroup parallel(sublist(node.indices, 0, parallelCount));
  const AxisGroup ordered(sublist(node.indices, parallelCount));
  const Expr invocation = invocationIndex(shader, parallel.extent());
  const Expr count = product(kernel.shape);
  emitLoop(shader, ordered.extent(), [&](const Expr& step) {
    Point point;
    parallel.bindTo(point.bindings, invocation);
    ordered.bindTo(point.bindings, step);
    const std::string offset = emitter.emit(node.operands[1], point).text;
    std::string value = emitter.emit(node.operands[2], point).text;
    shader.open(concat("if (", offset, " >= 0 && ", offset, " < ", shader.index(count).text, ')'));
    const Indices position = unflatten(shader.variable({offset, true}, count), kernel.shape);
    if (node.combiner != Opcode::Constant) {
      value = shader.declare(
          glslType(node.type),
          operationText(shader, node.combiner, node.type, {buffers.load(kernel, position, {}).text, value}));
    }
    buffers.store(position, value, {});
    shader.close();
  });
}

}  // namespace kiln::vulkan
