#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/codegen/loops.h"
#include "kiln/codegen/packing.h"
#include "kiln/codegen/schedules.h"
#include "kiln/kernel/traversal.h"

namespace kiln::vulkan {
namespace {

using Axes = std::vector<size_t>;

/// A tile is `rows` positions of the row axes by `vectors` vectors of the lane axes.
struct Tiling {
  Axes laneAxes;
  Axes rowAxes;
  Axes outerAxes;
  int64_t rows = 1;
  int64_t vectors = 1;
  /// Consecutive tiles share a panel of the right operand, and not rows of the left.
  bool rowsInnermost = false;
};

Axes without(Axes axes, const Axes& dropped) {
  std::erase_if(axes, [&](size_t axis) { return std::ranges::count(dropped, axis) > 0; });
  return axes;
}

/// The share of a tiling's work that is not overhang.
double coverage(const Expr& extent, int64_t size) {
  const double count = estimate(extent);
  return count / (std::ceil(count / static_cast<double>(size)) * static_cast<double>(size));
}

double bytesLoaded(const Value& value) {
  double bytes = 0;
  for (const Stage* source : sourcesOf(value)) bytes += estimate(storageBytes(*source));
  return bytes;
}

Tiling tileContraction(const Stage& kernel, const Contraction& contraction, size_t laneAxis,
                       const Target& target) {
  Tiling tiling{{laneAxis},
                contraction.rowAxes,
                without(without(storageOrder(kernel), {laneAxis}), contraction.rowAxes)};
  const Expr rowCount = AxisGroup(kernel, tiling.rowAxes).extent();
  const Expr vectorCount = ceilDiv(kernel.shape[laneAxis], target.vectorLanes);

  if (contraction.columnAxes.empty() &&
      std::ranges::any_of(nodesOf(contraction.left, Opcode::Load), [&](const Value& load) {
        return isContiguousAlong(load, kernel.axes[laneAxis]);
      })) {
    // Depthwise: neighbours in one row of the image share most of their loads, so a tile stays inside a row.
    if (tiling.rowAxes.empty()) return tiling;
    const size_t width = tiling.rowAxes.back();
    tiling.outerAxes = without(storageOrder(kernel), {laneAxis, width});
    tiling.rowAxes = {width};
    double best = 0;
    for (int64_t rows = 1; rows <= std::min<int64_t>(target.mostAccumulators, 8); ++rows) {
      const bool exact = mod(kernel.shape[width], rows) == 0;
      const double score = coverage(kernel.shape[width], rows) * static_cast<double>(rows) /
                           static_cast<double>(rows + 2) * (exact ? 1 : 0.5);
      if (score > best) std::tie(best, tiling.rows) = std::pair(score, rows);
    }
    return tiling;
  }

  // Per step, a tile does rows * vectors multiply-adds for rows + vectors loads.
  double best = 0;
  for (int64_t vectors = 1; vectors <= target.mostVectorsPerRow; ++vectors) {
    for (int64_t rows = 1; rows <= 8 && rows * vectors <= target.mostAccumulators; ++rows) {
      const auto work = static_cast<double>(rows * vectors);
      const double score = coverage(rowCount, rows) * coverage(vectorCount, vectors) * work /
                           (work + 0.5 * static_cast<double>(rows + vectors) + 1);
      if (score > best) std::tie(best, tiling.rows, tiling.vectors) = std::tuple(score, rows, vectors);
    }
  }
  tiling.rowsInnermost =
      target.usesAddresses() && bytesLoaded(contraction.right) > bytesLoaded(contraction.left);
  return tiling;
}

/// The axis along which most bytes are loaded contiguously. A store costs a vector target the same either
/// way.
size_t chooseLaneAxis(const Stage& kernel) {
  const std::vector<Value> loads = nodesOf(kernel.body, Opcode::Load);
  size_t choice = 0;
  double best = -1;
  for (const size_t axis : storageOrder(kernel)) {
    if (kernel.axes[axis].isConstant()) continue;
    double bytes = 0;
    for (const Value& load : loads) {
      if (isContiguousAlong(load, kernel.axes[axis])) bytes += estimate(storageBytes(*load->stage));
    }
    if (bytes >= best) std::tie(best, choice) = std::pair(bytes, axis);
  }
  return choice;
}

Tiling tileMap(const Stage& kernel, const Target& target) {
  Tiling tiling{storageOrder(kernel), {}, {}};
  if (!target.usesAddresses() || kernel.rank() == 0) return tiling;
  const size_t axis = chooseLaneAxis(kernel);
  const Expr& extent = kernel.shape[axis];
  tiling.laneAxes = without(tiling.laneAxes, {axis});
  // Running on into the next row fills the vectors of a short axis, at the price of scattered broadcasts.
  if (!extent.isConstant() ||
      (extent.constant() % target.vectorLanes != 0 && coverage(extent, target.vectorLanes) > 0.7)) {
    tiling.outerAxes = std::exchange(tiling.laneAxes, {});
  }
  tiling.laneAxes.push_back(axis);
  const Expr vectorCount = ceilDiv(AxisGroup(kernel, tiling.laneAxes).extent(), target.vectorLanes);
  constexpr size_t smallBody = 40;
  for (const int64_t vectors : {2, 4}) {
    if (mod(vectorCount, vectors) == 0 && nodesOf(kernel.body).size() < smallBody) tiling.vectors = vectors;
  }
  return tiling;
}

/// Which tile this invocation works on.
Expr tileIndex(Shader& shader, const Expr& tileCount) {
  if (!shader.target().usesAddresses()) return invocationIndex(shader, tileCount);
  shader.localIndex(shader.target().workgroupSize);
  return shader.groupIndex(tileCount);
}

}  // namespace

void emitRegisterTiles(Emitter& emitter, Stage& kernel, Program& program) {
  Shader& shader = emitter.shader();
  const Target& target = shader.target();
  const int64_t lanes = target.vectorLanes;
  const auto contraction = findContraction(kernel);
  const Tiling tiling = contraction && contraction->laneAxis
                            ? tileContraction(kernel, *contraction, *contraction->laneAxis, target)
                            : tileMap(kernel, target);
  constexpr int64_t coalescedWidth = 8;
  packWeights(kernel, program, std::max(tiling.vectors * lanes, coalescedWidth));

  const AxisGroup laneGroup(kernel, tiling.laneAxes);
  const AxisGroup rowGroup(kernel, tiling.rowAxes);
  const AxisGroup outerGroup(kernel, tiling.outerAxes);
  const Expr vectorCount = ceilDiv(laneGroup.extent(), lanes);
  Shape tiles{outerGroup.extent(), ceilDiv(rowGroup.extent(), tiling.rows),
              ceilDiv(vectorCount, tiling.vectors)};
  if (tiling.rowsInnermost) std::swap(tiles[1], tiles[2]);
  Indices tile = unflatten(tileIndex(shader, product(tiles)), tiles);
  for (size_t i = 0; i < tile.size(); ++i) tile[i] = shader.variable(shader.index(tile[i]), tiles[i]);
  if (tiling.rowsInnermost) std::swap(tile[1], tile[2]);

  std::vector<Point> points;
  for (int64_t row = 0; row < tiling.rows; ++row) {
    for (int64_t vector = 0; vector < tiling.vectors; ++vector) {
      Point& point = points.emplace_back();
      const Expr along =
          tileElement(shader, tile[2], tiling.vectors, vector, vectorCount) * lanes + shader.lane();
      outerGroup.bindTo(point.bindings, tile[0]);
      rowGroup.bindTo(point.bindings, tileElement(shader, tile[1], tiling.rows, row, rowGroup.extent()));
      laneGroup.bindTo(point.bindings, along);
      if (mod(laneGroup.extent(), lanes) != 0)
        point.activity.isUseful = shader.condition({laneGroup.extent() - 1 - along});
      // Written now, the divisions in a position stay out of the loops.
      if (contraction) {
        for (const Expr& index : substitute(rowGroup.variables, point.bindings)) shader.index(index);
      }
    }
  }
  if (const Value reduction = findReduction(kernel.body)) emitter.emitReduction(reduction, points);
  // Always true. With the stores in the same basic block as an unrolled product, LLVM compiles 20 times
  // slower.
  const bool separatesStores = contraction && target.usesAddresses();
  if (separatesStores) shader.open("if (arguments.result != 0l)");
  for (Point& point : points) emitter.emitResult(kernel, point, point.activity.isUseful);
  if (separatesStores) shader.close();
}

}  // namespace kiln::vulkan
