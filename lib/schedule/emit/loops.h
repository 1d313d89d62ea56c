// Loops and tiles over index variables.
#pragma once

#include "lib/schedule/emit/tensors.h"

namespace kiln::codegen {

/// Writes a loop that is not unrolled. `body` is called once, with the loop's variable.
void emitLoop(Builder& b, const Expr& count, const std::function<void(const Expr&)>& body);

/// Visits every position in `shape`, in loops that are unrolled from the inside out to at most `mostSteps`
/// steps. `step` is called for each copy of the body, and `afterSteps` at the end of the innermost loop.
void emitLoops(Builder& b, const Shape& shape, int64_t mostSteps,
               const std::function<void(const Indices&)>& step, const std::function<void()>& afterSteps = {});

/// Gives each of `count` workgroups its number, over as many axes of the grid as that takes. In a
/// serial shader, this and the next function open blocks instead, for `Builder::closing` to end.
Expr groupIndex(Builder& b, const Expr& count);
/// Gives each of `count` invocations its number, and ends any others.
Expr invocationIndex(Builder& b, const Expr& count);

/// Shares the numbers below `count` out among `workers`, of which this invocation is the one called `worker`.
void forEachShare(Builder& b, const Expr& worker, int64_t workers, int64_t count,
                  const std::function<void(const Expr&)>& visit);

/// Some axes of a stage, walked as if they were one.
struct AxisGroup {
  Indices variables;
  Shape shape;

  AxisGroup(const Stage& stage, const std::vector<size_t>& axes);
  explicit AxisGroup(Indices indices) : variables(std::move(indices)), shape(extentsOf(variables)) {}

  Expr size() const { return product(shape); }
  void bindTo(Bindings& bindings, const Expr& offset) const {
    bindIndices(bindings, variables, unflatten(offset, shape));
  }
};

}  // namespace kiln::codegen
