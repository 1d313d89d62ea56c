#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {

void emitScatter(Emitter& emitter, const Stage& kernel) {
  Builder& b = emitter.builder();
  const Node& node = *kernel.body.get();
  const size_t parallelCount = node.indices.size() - node.orderedCount;
  // On a SIMD target the lanes stay in one row if they fill it, so that the updates are loaded as vectors.
  const bool fillsLanes =
      parallelCount > 0 && coverage(extentsOf(node.indices)[parallelCount - 1], b.target().simdWidth) > 0.7;
  const size_t rowCount = fillsLanes ? parallelCount - 1 : 0;
  const AxisGroup rows(sublist(node.indices, 0, rowCount));
  const AxisGroup lanes(sublist(node.indices, rowCount, parallelCount));
  const AxisGroup ordered(sublist(node.indices, parallelCount));
  const Indices tile = tileOfInvocation(b, {rows.size(), ceilDiv(lanes.size(), b.target().simdWidth)});
  const Expr count = product(kernel.shape);
  emitLoop(b, ordered.size(), [&](const Expr& step) {
    Point point;
    rows.bindTo(point.bindings, tile[0]);
    bindLanes(b, lanes, tile[1], point);
    ordered.bindTo(point.bindings, step);
    const Id offset = emitter.emit(node.operands[1], point);
    Id value = emitter.emit(node.operands[2], point);
    const Id isNotSkipped =
        b.both(point.activity.isUseful, b.apply(Opcode::LessEqual, {b.integer(0), offset}));
    b.when(b.both(isNotSkipped, b.apply(Opcode::Less, {offset, b.index(count)})), [&] {
      const Indices position = unflatten(b.bind(offset, count), kernel.shape);
      if (node.combiner != Opcode::Constant)
        value = b.apply(node.combiner, node.type, {emitter.tensors().load(kernel, position), value});
      emitter.tensors().store(position, value);
    });
  });
}

}  // namespace kiln::codegen
