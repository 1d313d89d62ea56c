// Cutting the axes of a kernel into tiles, and sharing those out.
#pragma once

#include "lib/lower/analysis.h"
#include "lib/schedule/emit/emitter.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/schedule.h"

namespace kiln::codegen {

using Axes = std::vector<size_t>;

Axes without(Axes axes, const Axes& dropped);
Axes columnsWithLanesLast(const Contraction& contraction);

/// The share of a tiling's work that is not overhang.
double coverage(const Expr& length, int64_t size);
/// The share of a GPU's speed that so many workgroups can use.
double occupancy(double groups, int64_t workgroupSize, const Target& target);
/// Keeps at most `count`, with the highest score first.
void keepBest(Schedules& schedules, size_t count, const std::function<double(const Schedule&)>& score);

/// The position among `tiles` that this workgroup has.
Indices tileOfWorkgroup(Builder& b, const Shape& tiles);
/// The same for an invocation, or on a SIMD target for all its lanes.
Indices tileOfInvocation(Builder& b, const Shape& tiles);

/// Element `offset` of tile `tile`, where tiles of `size` cover `length`. In a tile that overhangs, the last
/// valid element is repeated, so that what follows is in bounds by construction.
Expr tileElement(Builder& b, const Expr& tile, int64_t size, const Expr& offset, const Expr& length);
/// Sets `axes` to such an element, and has the point exist only if it is no repeat.
void bindTileElement(Builder& b, const AxisGroup& axes, const Expr& tile, int64_t size, const Expr& offset,
                     Point& point);
/// Whether the operand loads anything that is contiguous along the last of `axes`.
bool runsAlong(const Value& operand, const AxisGroup& axes);
/// Sets `axes` to this lane's element of a vector.
void bindLanes(Builder& b, const AxisGroup& axes, const Expr& vector, Point& point);

}  // namespace kiln::codegen
