#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"
#include "lib/schedule/weights/packing.h"

namespace kiln::codegen {
namespace {

double bytesLoaded(const Value& value) {
  double bytes = 0;
  for (const Stage* source : sourcesOf(value)) bytes += estimate(storageBytes(*source));
  return bytes;
}

/// A tile is `rows` positions of the row axes by `vectors` vectors of the lane axis.
struct Tiling {
  Contraction contraction;
  size_t laneAxis;
  Axes rowAxes;
  bool isDepthwise = false;
  double vectorCost = 0.5;  ///< of getting one vector of the right operand, in multiply-adds
};

std::optional<Tiling> findTiling(const LoweredKernel& kernel) {
  const auto* contraction = kernel.as<Contraction>();
  if (!contraction || !contraction->laneAxis) return std::nullopt;
  Tiling tiling{*contraction, *contraction->laneAxis, contraction->rowAxes};
  const auto runsAlongLanes = [&](const Value& load) {
    return isContiguousAlong(load, kernel.stage->axes[tiling.laneAxis]);
  };
  tiling.isDepthwise = contraction->columnAxes.empty() &&
                       std::ranges::any_of(nodesOf(contraction->left, Opcode::Load), runsAlongLanes);
  // Neighbours in one row of the image share most of their loads, so a tile stays inside a row.
  if (tiling.isDepthwise && !tiling.rowAxes.empty()) tiling.rowAxes = {tiling.rowAxes.back()};
  if (decodesWeights(*contraction)) tiling.vectorCost = 4;
  return tiling;
}

/// The share of its time that a tile spends on multiply-adds that are wanted.
double efficiency(const Tiling& tiling, const Expr& rowCount, const Expr& vectorCount, const Schedule& tile) {
  const auto work = static_cast<double>(tile.rows * tile.vectors);
  const double useful = coverage(rowCount, tile.rows) * coverage(vectorCount, tile.vectors) * work;
  // Rows that are clamped at the edge no longer share their loads.
  if (tiling.isDepthwise) return useful / (work + 2) * (mod(rowCount, tile.rows) == 0 ? 1 : 0.5);
  return useful / (work + 0.5 * static_cast<double>(tile.rows) +
                   tiling.vectorCost * static_cast<double>(tile.vectors) + 1);
}

}  // namespace

Schedules proposeRegisterTiles(const LoweredKernel& kernel, const Target& target) {
  const auto tiling = findTiling(kernel);
  if (!tiling) return {};
  const Expr rowCount = AxisGroup(*kernel.stage, tiling->rowAxes).size();
  const Expr vectorCount = ceilDiv(kernel.stage->shape[tiling->laneAxis], target.simdWidth);
  const bool rowsInnermost = target.isSimd() && !tiling->isDepthwise &&
                             bytesLoaded(tiling->contraction.right) > bytesLoaded(tiling->contraction.left);
  Schedules tiles;
  for (int64_t vectors = 1; vectors <= (tiling->isDepthwise ? 1 : target.mostVectorsPerRow); ++vectors) {
    for (int64_t rows = 1; rows <= 8 && rows * vectors <= target.mostAccumulators; ++rows) {
      tiles.push_back({.kind = Schedule::Kind::RegisterTiles,
                       .rows = rows,
                       .vectors = vectors,
                       .steps = target.unrollBudget / std::max<int64_t>(rows * vectors, 4),
                       .rowsInnermost = rowsInnermost});
    }
  }
  keepBest(tiles, 3, [&](const Schedule& tile) { return efficiency(*tiling, rowCount, vectorCount, tile); });
  if (!target.isSimd() && tiling->isDepthwise && mod(vectorCount, quad) == 0) {
    // Four adjacent channels are one load. Two rows share some loads, if the device has invocations to spare.
    const double quads = estimate(product(kernel.stage->shape)) / quad;
    const bool takesPairs =
        mod(rowCount, 2) == 0 && quads >= 2 * static_cast<double>(target.invocationsToFill());
    tiles.insert(tiles.begin(), {.kind = Schedule::Kind::RegisterTiles,
                                 .rows = takesPairs ? 2 : 1,
                                 .vectors = quad,
                                 .steps = target.unrollBudget / quad});
  }
  if (target.isSimd() && !tiling->isDepthwise) {
    const Schedule best = tiles[0];
    tiles.emplace_back(best).rowsInnermost = !rowsInnermost;
    tiles.emplace_back(best).steps /= 2;
  }
  return tiles;
}

void emitRegisterTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule) {
  Builder& b = emitter.builder();
  const auto tiling = findTiling(kernel);
  if (!tiling)
    return emitMap(emitter, kernel, {});  // a constant operand turned out to be the same everywhere
  const int64_t lanes = b.target().simdWidth;
  const AxisGroup laneGroup(*kernel.stage, {tiling->laneAxis});
  const AxisGroup rowGroup(*kernel.stage, tiling->rowAxes);
  const AxisGroup outerGroup(
      *kernel.stage, without(without(storageOrder(*kernel.stage), {tiling->laneAxis}), tiling->rowAxes));
  const Expr vectorCount = ceilDiv(laneGroup.size(), lanes);
  Shape tiles{outerGroup.size(), ceilDiv(rowGroup.size(), schedule.rows),
              ceilDiv(vectorCount, schedule.vectors)};
  if (schedule.rowsInnermost) std::swap(tiles[1], tiles[2]);
  Indices tile = tileOfInvocation(b, tiles);
  if (schedule.rowsInnermost) std::swap(tile[1], tile[2]);

  std::vector<Point> points;
  for (int64_t row = 0; row < schedule.rows; ++row) {
    for (int64_t vector = 0; vector < schedule.vectors; ++vector) {
      Point& point = points.emplace_back();
      outerGroup.bindTo(point.bindings, tile[0]);
      rowGroup.bindTo(point.bindings, tileElement(b, tile[1], schedule.rows, row, rowGroup.size()));
      bindLanes(b, laneGroup, tileElement(b, tile[2], schedule.vectors, vector, vectorCount), point);
      // Computing the position here keeps its divisions out of the loops.
      for (const Expr& index : substitute(rowGroup.variables, point.bindings)) b.index(index);
    }
  }
  emitter.emitReduction(tiling->contraction.reduction, points, schedule.steps);
  emitter.emitResultsApart(points);
}

}  // namespace kiln::codegen
