#include "lib/schedule/emit/tiles.h"

#include <algorithm>
#include <cmath>

#include "kiln/kernel/traversal.h"

namespace kiln::codegen {
namespace {

Indices namedPosition(Builder& b, const Expr& index, const Shape& shape) {
  Indices position = unflatten(index, shape);
  for (size_t i = 0; i < position.size(); ++i) position[i] = b.bind(b.index(position[i]), shape[i]);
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

double coverage(const Expr& length, int64_t size) {
  const double count = std::max(estimate(length), 1.0);
  return count / (std::ceil(count / static_cast<double>(size)) * static_cast<double>(size));
}

// A grid that leaves any core idle counts as half as good again. Each of its workgroups is alone on its core,
// with nothing to run during a load or a barrier.
double occupancy(double groups, int64_t workgroupSize, const Target& target) {
  constexpr double invocationsPerCore = 256;
  const double perCore = groups / static_cast<double>(target.cores);
  return (perCore < 1 ? perCore / 2 : 1) *
         std::sqrt(std::min(perCore * static_cast<double>(workgroupSize) / invocationsPerCore, 1.0));
}

void keepBest(Schedules& schedules, size_t count, const std::function<double(const Schedule&)>& score) {
  std::multimap<double, Schedule, std::greater<>> ranked;
  for (const Schedule& schedule : schedules) ranked.emplace(score(schedule), schedule);
  schedules.clear();
  for (const auto& [rank, schedule] : ranked) {
    if (schedules.size() < count) schedules.push_back(schedule);
  }
}

Indices tileOfWorkgroup(Builder& b, const Shape& tiles) {
  return namedPosition(b, groupIndex(b, product(tiles)), tiles);
}

Indices tileOfInvocation(Builder& b, const Shape& tiles) {
  if (!b.target().isSimd()) return namedPosition(b, invocationIndex(b, product(tiles)), tiles);
  b.localIndex(b.target().workgroupSize);
  return tileOfWorkgroup(b, tiles);
}

Expr tileElement(Builder& b, const Expr& tile, int64_t size, const Expr& offset, const Expr& length) {
  Expr element = tile * size + offset;
  if (mod(length, size) == 0 || provablyLess(element, length)) return element;
  return b.bind(b.index(min(element, length - 1)), length);
}

void bindTileElement(Builder& b, const AxisGroup& axes, const Expr& tile, int64_t size, const Expr& offset,
                     Point& point) {
  // Runs of eight or four are repeated whole where they can be, so that each is still one load.
  int64_t run = 1;
  for (const int64_t length : {quad, 2 * quad}) {
    if (size % length == 0 && mod(axes.size(), length) == 0 && mod(offset, length).isConstant()) run = length;
  }
  const Expr runs = floorDiv(axes.size(), run);
  axes.bindTo(point.bindings,
              tileElement(b, tile, size / run, floorDiv(offset, run), runs) * run + mod(offset, run));
  if (mod(axes.size(), size) == 0) return;
  point.activity.exists =
      b.both(point.activity.exists, b.condition({runs - 1 - tile * (size / run) - floorDiv(offset, run)}));
}

bool runsAlong(const Value& operand, const AxisGroup& axes) {
  return std::ranges::any_of(nodesOf(operand, Opcode::Load), [&](const Value& load) {
    return isContiguousAlong(load, axes.variables.back());
  });
}

void bindLanes(Builder& b, const AxisGroup& axes, const Expr& vector, Point& point) {
  const int64_t lanes = b.target().simdWidth;
  const Expr along = vector * lanes + b.lane();
  axes.bindTo(point.bindings, along);
  if (mod(axes.size(), lanes) != 0) point.activity.isUseful = b.condition({axes.size() - 1 - along});
}

}  // namespace kiln::codegen
