// Loops and tiles over index variables.
#pragma once

#include "kiln/codegen/shader.h"

namespace kiln::vulkan {

/// Writes a loop that is not unrolled. `body` is called once, with the loop's variable.
void emitLoop(Shader& shader, const Expr& count, const std::function<void(const Expr&)>& body);

/// Visits every position in `extents`, in loops that are unrolled from the inside out to at most `mostSteps`
/// steps. `step` is called for each copy of the body.
void emitLoops(Shader& shader, const Shape& extents, int64_t mostSteps,
               const std::function<void(const Indices&)>& step);

/// Gives each of `count` invocations its number, and ends any others.
Expr invocationIndex(Shader& shader, const Expr& count);

/// Element `offset` of tile `tile`, where tiles of `size` cover `extent`. In a tile that overhangs, the last
/// valid element is repeated, so that what follows is in bounds by construction.
Expr tileElement(Shader& shader, const Expr& tile, int64_t size, const Expr& offset, const Expr& extent);

/// Some axes of a stage, walked as if they were one.
struct AxisGroup {
  Indices variables;
  Shape shape;

  AxisGroup(const Stage& stage, const std::vector<size_t>& axes);
  explicit AxisGroup(Indices indices) : variables(std::move(indices)), shape(extentsOf(variables)) {}

  Expr extent() const { return product(shape); }
  void bindTo(Bindings& bindings, const Expr& offset) const {
    bindIndices(bindings, variables, unflatten(offset, shape));
  }
};

}  // namespace kiln::vulkan
