#include "lib/schedule/emit/tiles.h"

#include <algorithm>
#include <cmath>

namespace kiln::vulkan {
namespace {

Indices namedPosition(Shader& shader, const Expr& index, const Shape& shape) {
  Indices position = unflatten(index, shape);
  for (size_t i = 0; i < position.size(); ++i)
    position[i] = shader.variable(shader.index(position[i]), shape[i]);
  return position;
}

}  // namespace

Axes without(Axes axes, const Axes& dropped) {
  std::erase_if(axes, [&](size_t axis) { return std::ranges::count(dropped, axis) > 0; });
  return axes;
}

Axes columnsWithLanesLast(const Contraction& contraction) {
  Axes axes = contraction.columnAxes;
  std::ranges::stable_partition(axes, [&](size_t axis) { return axis != contraction.laneAxis; });
  return axes;
}

double coverage(const Expr& extent, int64_t size) {
  const double count = std::max(estimate(extent), 1.0);
  return count / (std::ceil(count / static_cast<double>(size)) * static_cast<double>(size));
}

void keepBest(Schedules& schedules, size_t count, const std::function<double(const Schedule&)>& score) {
  std::multimap<double, Schedule, std::greater<>> ranked;
  for (const Schedule& schedule : schedules) ranked.emplace(score(schedule), schedule);
  schedules.clear();
  for (const auto& [rank, schedule] : ranked) {
    if (schedules.size() < count) schedules.push_back(schedule);
  }
}

Indices tileOfWorkgroup(Shader& shader, const Shape& tiles) {
  return namedPosition(shader, shader.groupIndex(product(tiles)), tiles);
}

Indices tileOfInvocation(Shader& shader, const Shape& tiles) {
  if (!shader.target().isSimd()) return namedPosition(shader, invocationIndex(shader, product(tiles)), tiles);
  shader.localIndex(shader.target().workgroupSize);
  return tileOfWorkgroup(shader, tiles);
}

Expr tileElement(Shader& shader, const Expr& tile, int64_t size, const Expr& offset, const Expr& extent) {
  Expr element = tile * size + offset;
  if (mod(extent, size) == 0 || provablyLess(element, extent)) return element;
  return shader.variable(shader.index(min(element, extent - 1)), extent);
}

void bindTileElement(Shader& shader, const AxisGroup& axes, const Expr& tile, int64_t size,
                     const Expr& offset, Point& point) {
  // Runs of four are repeated whole where they can be, so that each is still one load.
  const bool hasRuns = size % quad == 0 && mod(axes.extent(), quad) == 0 && mod(offset, quad).isConstant();
  const int64_t run = hasRuns ? quad : 1;
  const Expr runs = floorDiv(axes.extent(), run);
  axes.bindTo(point.bindings,
              tileElement(shader, tile, size / run, floorDiv(offset, run), runs) * run + mod(offset, run));
  if (mod(axes.extent(), size) == 0) return;
  point.activity.exists =
      both(point.activity.exists, shader.condition({runs - 1 - tile * (size / run) - floorDiv(offset, run)}));
}

void bindLanes(Shader& shader, const AxisGroup& axes, const Expr& vector, Point& point) {
  const int64_t lanes = shader.target().simdWidth;
  const Expr along = vector * lanes + shader.lane();
  axes.bindTo(point.bindings, along);
  if (mod(axes.extent(), lanes) != 0) point.activity.isUseful = shader.condition({axes.extent() - 1 - along});
}

}  // namespace kiln::vulkan
