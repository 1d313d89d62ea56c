#include "lib/schedule/emit/loops.h"

#include <algorithm>
#include <span>

namespace kiln::codegen {
namespace {

/// A divisor of the length if there is a good one, since then no remainder needs code of its own.
int64_t unrollFactor(const Expr& length, int64_t most) {
  constexpr int64_t mostWhenDynamic = 16;
  if (!length.isConstant())
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(most, mostWhenDynamic)));
  if (length.constant() <= most) return std::max<int64_t>(length.constant(), 1);
  // A power of two first: it also divides the strides of whatever was reshaped into this axis.
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
  for (const int64_t factor : {power, power / 2}) {
    if (factor > 1 && length.constant() % factor == 0) return factor;
  }
  for (int64_t factor = most; 3 * factor > most; --factor) {
    if (length.constant() % factor == 0) return factor;
  }
  return std::max<int64_t>(power / 2, 1);
}

void emitFrom(Builder& b, const Shape& shape, const Integers& factors, const Indices& outer,
              const std::function<void(const Indices&)>& step, const std::function<void()>& afterSteps) {
  const size_t axis = outer.size();
  if (axis == shape.size()) {
    step(outer);
    return;
  }
  const auto inner = [&](const Expr& index) {
    emitFrom(b, shape, factors, joined(outer, {index}), step, afterSteps);
  };
  const int64_t factor = factors[axis];
  const Expr blocks = floorDiv(shape[axis], factor);
  emitLoop(b, blocks, [&](const Expr& block) {
    for (int64_t i = 0; i < factor; ++i) inner(block * factor + i);
    const auto isWhole = [](const Expr& length, int64_t copies) { return length == copies; };
    if (afterSteps && blocks != 1 &&
        std::ranges::equal(sublist(shape, axis + 1), std::span(factors).subspan(axis + 1), isWhole))
      afterSteps();
  });
  const Expr rest = mod(shape[axis], factor);
  if (rest.isConstant()) {
    for (int64_t i = 0; i < rest.constant(); ++i) inner(blocks * factor + i);
  } else {
    emitLoop(b, rest, [&](const Expr& i) { inner(b.bind(b.index(blocks * factor + i), shape[axis])); });
  }
}

void returnFrom(Builder& b, Id index, const Expr& count) {
  if (b.shader().isSerial) {
    b.add({.op = shader::Op::If, .operands = {b.apply(Opcode::Less, {index, b.index(count)})}});
    return;
  }
  b.when(b.apply(Opcode::LessEqual, {b.index(count), index}), [&] { b.add({shader::Op::Return}); });
}

Expr openLoopOverGroups(Builder& b, const Expr& count) {
  if (count == 1) return 0;
  if (const Id hasAny = b.condition({count - 1})) b.add({.op = shader::Op::If, .operands = {hasAny}});
  const Id group = b.add({.op = shader::Op::Loop, .operands = {b.index(count)}});
  b.barrier();  // The group before may still be reading the shared memory.
  return b.bind(group, count);
}

}  // namespace

void emitLoop(Builder& b, const Expr& count, const std::function<void(const Expr&)>& body) {
  if (count == 0) return;
  if (count == 1) {
    body(0);
    return;
  }
  b.when(b.condition({count - 1}), [&] {
    b.block({.op = shader::Op::Loop, .operands = {b.index(count)}},
            [&](Id counter) { body(b.bind(counter, count)); });
  });
}

void emitLoops(Builder& b, const Shape& shape, int64_t mostSteps,
               const std::function<void(const Indices&)>& step, const std::function<void()>& afterSteps) {
  Integers factors(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 0 && mostSteps > 1;) {
    const int64_t factor = unrollFactor(shape[axis], mostSteps);
    // An outer axis is unrolled only where that leaves no remainder.
    if (axis + 1 < shape.size() && mod(shape[axis], factor) != 0) break;
    factors[axis] = factor;
    mostSteps = shape[axis] == factor ? mostSteps / factor : 1;
  }
  emitFrom(b, shape, factors, {}, step, afterSteps);
}

Expr groupIndex(Builder& b, const Expr& count) {
  using enum shader::Builtin;
  if (b.shader().isSerial) return openLoopOverGroups(b, count);
  const Expr layers = max(ceilDiv(count, b.target().mostGroupsPerAxis), 1);
  const Expr width = ceilDiv(count, layers);
  b.shader().grid = {width, layers, 1};
  if (layers == 1 && count.isConstant()) return b.bind(b.builtin(GroupX), count);
  const Id group = b.apply(
      Opcode::Add, {b.apply(Opcode::Mul, {b.builtin(GroupY), b.builtin(GroupCountX)}), b.builtin(GroupX)});
  if (width * layers != count || !count.isConstant()) returnFrom(b, group, count);
  return b.bind(group, count);
}

Expr invocationIndex(Builder& b, const Expr& count) {
  const int64_t size = b.target().workgroupSize;
  const Expr local = b.localIndex(size);
  const Id index = b.index(groupIndex(b, ceilDiv(count, size)) * size + local);
  if (mod(count, size) != 0) returnFrom(b, index, count);
  return b.bind(index, count);
}

void forEachShare(Builder& b, const Expr& worker, int64_t workers, int64_t count,
                  const std::function<void(const Expr&)>& visit) {
  int64_t first = 0;
  for (; first + workers <= count; first += workers) visit(first + worker);
  if (first == count) return;
  b.when(b.condition({count - first - 1 - worker}),
         [&] { visit(first + b.bind(b.index(worker), count - first)); });
}

AxisGroup::AxisGroup(const Stage& stage, const std::vector<size_t>& axes) {
  for (const size_t axis : axes) {
    variables.push_back(stage.axes[axis]);
    shape.push_back(stage.shape[axis]);
  }
}

}  // namespace kiln::codegen
