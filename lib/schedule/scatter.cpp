#include "lib/schedule/emit/loops.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {

void emitScatter(Emitter& emitter, const Stage& kernel) {
  Builder& b = emitter.builder();
  const Node& node = *kernel.body.get();
  const size_t parallelCount = node.indices.size() - node.orderedCount;
  const AxisGroup parallel(sublist(node.indices, 0, parallelCount));
  const AxisGroup ordered(sublist(node.indices, parallelCount));
  const Expr invocation = invocationIndex(b, parallel.size());
  const Expr count = product(kernel.shape);
  emitLoop(b, ordered.size(), [&](const Expr& step) {
    Point point;
    parallel.bindTo(point.bindings, invocation);
    ordered.bindTo(point.bindings, step);
    const Id offset = emitter.emit(node.operands[1], point);
    Id value = emitter.emit(node.operands[2], point);
    const Id isNotSkipped = b.apply(Opcode::LessEqual, {b.integer(0), offset});
    b.when(b.both(isNotSkipped, b.apply(Opcode::Less, {offset, b.index(count)})), [&] {
      const Indices position = unflatten(b.bind(offset, count), kernel.shape);
      if (node.combiner != Opcode::Constant)
        value = b.apply(node.combiner, node.type, {emitter.tensors().load(kernel, position), value});
      emitter.tensors().store(position, value);
    });
  });
}

}  // namespace kiln::codegen
