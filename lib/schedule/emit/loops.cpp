#include "lib/schedule/emit/loops.h"

#include <algorithm>
#include <span>

namespace kiln::vulkan {
namespace {

/// A divisor of the extent if there is a good one, since then no remainder needs code of its own.
int64_t unrollFactor(const Expr& extent, int64_t most) {
  constexpr int64_t mostWhenDynamic = 16;
  if (!extent.isConstant())
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(most, mostWhenDynamic)));
  if (extent.constant() <= most) return std::max<int64_t>(extent.constant(), 1);
  // A power of two first: it also divides the strides of whatever was reshaped into this axis.
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
  for (const int64_t factor : {power, power / 2}) {
    if (factor > 1 && extent.constant() % factor == 0) return factor;
  }
  for (int64_t factor = most; 3 * factor > most; --factor) {
    if (extent.constant() % factor == 0) return factor;
  }
  return std::max<int64_t>(power / 2, 1);
}

void emitFrom(Shader& shader, const Shape& extents, const Integers& factors, const Indices& outer,
              const std::function<void(const Indices&)>& step, const std::function<void()>& afterSteps) {
  const size_t axis = outer.size();
  if (axis == extents.size()) {
    step(outer);
    return;
  }
  const auto inner = [&](const Expr& index) {
    emitFrom(shader, extents, factors, joined(outer, {index}), step, afterSteps);
  };
  const int64_t factor = factors[axis];
  const Expr blocks = floorDiv(extents[axis], factor);
  emitLoop(shader, blocks, [&](const Expr& block) {
    for (int64_t i = 0; i < factor; ++i) inner(block * factor + i);
    const auto isWhole = [](const Expr& extent, int64_t copies) { return extent == copies; };
    if (afterSteps && blocks != 1 &&
        std::ranges::equal(sublist(extents, axis + 1), std::span(factors).subspan(axis + 1), isWhole))
      afterSteps();
  });
  const Expr rest = mod(extents[axis], factor);
  if (rest.isConstant()) {
    for (int64_t i = 0; i < rest.constant(); ++i) inner(blocks * factor + i);
  } else {
    emitLoop(shader, rest, [&](const Expr& i) {
      inner(shader.variable(shader.index(blocks * factor + i), extents[axis]));
    });
  }
}

}  // namespace

void emitLoop(Shader& shader, const Expr& count, const std::function<void(const Expr&)>& body) {
  if (count == 0) return;
  if (count == 1) {
    body(0);
    return;
  }
  const std::string limit = shader.index(count).text;
  const bool mayBeEmpty = !provablyLess(0, count);
  if (mayBeEmpty) shader.open(concat("if (", limit, " > 0)"));
  const std::string counter = shader.declare("int", "0");
  shader.open("do");
  body(Expr::index(counter, count));
  shader.close(concat(" while (++", counter, " < ", limit, ");"));
  if (mayBeEmpty) shader.close();
}

void emitLoops(Shader& shader, const Shape& extents, int64_t mostSteps,
               const std::function<void(const Indices&)>& step, const std::function<void()>& afterSteps) {
  Integers factors(extents.size(), 1);
  for (size_t axis = extents.size(); axis-- > 0 && mostSteps > 1;) {
    const int64_t factor = unrollFactor(extents[axis], mostSteps);
    // An outer axis is unrolled only where that leaves no remainder.
    if (axis + 1 < extents.size() && mod(extents[axis], factor) != 0) break;
    factors[axis] = factor;
    mostSteps = extents[axis] == factor ? mostSteps / factor : 1;
  }
  emitFrom(shader, extents, factors, {}, step, afterSteps);
}

Expr invocationIndex(Shader& shader, const Expr& count) {
  const int64_t size = shader.target().workgroupSize;
  const Expr local = shader.localIndex(size);
  const Code index = shader.index(shader.groupIndex(ceilDiv(count, size)) * size + local);
  if (mod(count, size) != 0) shader.line("if (", index.text, " >= ", shader.index(count).text, ") return;");
  return shader.variable(index, count);
}

void forEachShare(Shader& shader, const Expr& worker, int64_t workers, int64_t count,
                  const std::function<void(const Expr&)>& visit) {
  int64_t first = 0;
  for (; first + workers <= count; first += workers) visit(first + worker);
  if (first == count) return;
  const Code number = shader.index(worker);
  shader.open(concat("if (", number.text, " < ", count - first, ')'));
  visit(first + shader.variable(number, count - first));
  shader.close();
}

AxisGroup::AxisGroup(const Stage& stage, const std::vector<size_t>& axes) {
  for (const size_t axis : axes) {
    variables.push_back(stage.axes[axis]);
    shape.push_back(stage.shape[axis]);
  }
}

}  // namespace kiln::vulkan
