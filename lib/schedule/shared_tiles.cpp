// A convolution needs nothing of its own here: its left operand is a guarded load, and the rows and the depth
// are flattened from several axes, which is the implicit-GEMM formulation.
#include <algorithm>
#include <cmath>

#include "kiln/kernel/traversal.h"
#include "kiln/support/error.h"
#include "lib/schedule/emit/byte_product.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

int64_t heightOf(const Schedule& tile) { return tile.rows * tile.groupRows; }
int64_t widthOf(const Schedule& tile) { return tile.vectors * tile.groupColumns; }

/// Small tiles take deeper slabs, so that every invocation has several loads in flight.
int64_t matrixSlabDepth(const Schedule& tile, const Expr& depth) {
  constexpr int64_t shallowest = 32;
  constexpr int64_t mostElementsEach = 64;
  constexpr int64_t mostElements = 8192;
  const int64_t room = std::min(mostElementsEach * tile.workgroupSize(), mostElements);
  int64_t slab = shallowest;
  while (2 * slab * (heightOf(tile) + widthOf(tile)) <= room && slab < 4 * shallowest &&
         coverage(depth, 2 * slab) > 0.9)
    slab *= 2;
  return slab;
}

/// Whether every subgroup of 64 has a matrix of its own.
bool fitsMatrices(const Schedule& tile) {
  return heightOf(tile) % shader::matrixSide == 0 && widthOf(tile) % shader::matrixSide == 0 &&
         heightOf(tile) * widthOf(tile) >= quad * tile.workgroupSize();
}

Schedules allTiles(const Target& target) {
  constexpr int64_t widestSubgroup = 64;
  Schedules tiles;
  for (const auto& [rows, vectors] : {std::pair{4, 4}, {8, 4}, {8, 8}}) {
    for (const int64_t groupRows : {2, 4, 8, 16}) {
      for (const int64_t groupColumns : {2, 4, 8, 16}) {
        for (const int64_t partitions : {1, 2, 4, 8, 16}) {
          Schedule tile{Schedule::Kind::SharedTiles, rows, vectors, groupRows, groupColumns, partitions};
          // Larger tiles have shallower slabs, to stay within 16 KiB.
          const int64_t sides = heightOf(tile) + widthOf(tile);
          const bool isLarge = std::max(heightOf(tile), widthOf(tile)) > 64;
          tile.steps = partitions > 1 ? (sides <= 48 ? 64 : 32) / partitions : isLarge ? 8 : 16;
          if (tile.workgroupSize() >= widestSubgroup && tile.workgroupSize() <= target.mostInvocations() &&
              tile.rows * tile.vectors <= target.mostSharedAccumulators && (partitions == 1 || rows == quad))
            tiles.push_back(tile);
        }
      }
    }
  }
  return tiles;
}

struct Matmul {
  double batch;
  Expr rows;
  Expr columns;
  Expr depth;
  bool usesMatrices;
};

/// In multiply-adds for each instruction that the whole device could issue.
double efficiency(const Schedule& tile, const Matmul& matmul, const Target& target) {
  constexpr double stagingCost = 16;  // instructions, to bring one element into shared memory
  constexpr double matrixCost = 0.25;
  constexpr double combiningCost = 4;  // for each sum of each partition
  const auto perProduct = [](int64_t height, int64_t width) {
    return 1.0 / static_cast<double>(height) + 1.0 / static_cast<double>(width);
  };
  const int64_t height = heightOf(tile);
  const int64_t width = widthOf(tile);
  // Overhang adds invocations but no speed.
  double useful = coverage(matmul.rows, height) * coverage(matmul.columns, width);
  double cost = stagingCost * perProduct(height, width);
  if (matmul.usesMatrices) {
    cost += matrixCost;
  } else {
    useful *= coverage(matmul.depth, tile.steps * tile.partitions);
    cost += 1 + perProduct(tile.rows, tile.vectors) +
            combiningCost * static_cast<double>(tile.partitions - 1) / std::max(estimate(matmul.depth), 1.0);
  }
  const double groups =
      matmul.batch * estimate(ceilDiv(matmul.rows, height) * ceilDiv(matmul.columns, width));
  return useful * occupancy(groups, tile.workgroupSize(), target) / cost;
}

}  // namespace

bool suitsCooperativeMatrices(const LoweredKernel& kernel, const Target& target) {
  return kernel.as<Contraction>() && kernel.stage->isHalfProduct && target.allows("shaderFloat16");
}

Schedules proposeSharedTiles(const LoweredKernel& kernel, const Target& target) {
  const auto* contraction = kernel.as<Contraction>();
  if (target.isSimd() || !contraction ||
      (contraction->reduction.type() != ElementType::Float32 && !multipliesBytes(*contraction)))
    return {};
  const Expr rows = AxisGroup(*kernel.stage, contraction->rowAxes).size();
  const Expr columns = AxisGroup(*kernel.stage, contraction->columnAxes).size();
  constexpr double fewest = 12;
  if (estimate(rows) < fewest || estimate(columns) < fewest) return {};

  const Matmul matmul{estimate(AxisGroup(*kernel.stage, contraction->sharedAxes).size()), rows, columns,
                      ceilDiv(termCount(contraction->reduction), multipliesBytes(*contraction) ? quad : 1),
                      suitsCooperativeMatrices(kernel, target)};
  Schedules tiles = allTiles(target);
  if (matmul.usesMatrices) std::erase_if(tiles, std::not_fn(fitsMatrices));
  keepBest(tiles, tiles.size(), [&](const Schedule& tile) { return efficiency(tile, matmul, target); });
  return tiles;
}

void emitSharedTiles(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule,
                     bool isSecondForm) {
  Builder& b = emitter.builder();
  const auto& contraction = std::get<Contraction>(kernel.kind);
  const bool hasBytes = !isReal(contraction.reduction.type());
  if (hasBytes && !multipliesBytes(contraction))
    throw InternalError("packing changed the form of an integer matmul");
  const bool usesMatrices = isSecondForm && !hasBytes;
  const AxisGroup batch(*kernel.stage, contraction.sharedAxes);
  const AxisGroup rows(*kernel.stage, contraction.rowAxes);
  const AxisGroup columns(*kernel.stage, columnsWithLanesLast(contraction));
  const AxisGroup depth(contraction.reduction->indices);
  const int64_t height = heightOf(schedule);
  const int64_t width = widthOf(schedule);
  b.localIndex(schedule.workgroupSize());
  const Indices tile =
      tileOfWorkgroup(b, {batch.size(), ceilDiv(rows.size(), height), ceilDiv(columns.size(), width)});
  Point corner;
  batch.bindTo(corner.bindings, tile[0]);

  // Matrices need no partitions, so those invocations take rows instead.
  const int64_t groupRows = schedule.groupRows * (usesMatrices ? schedule.partitions : 1);
  TileProduct product{
      {height / groupRows, groupRows, runsAlong(contraction.left, depth),
       tileOperand(emitter, contraction.left, corner, {rows, tile[1], height}, depth)},
      {schedule.vectors, schedule.groupColumns, runsAlong(contraction.right, depth),
       tileOperand(emitter, contraction.right, corner, {columns, tile[2], width}, depth)},
      contraction.reduction,
      depth.size(),
      usesMatrices ? matrixSlabDepth(schedule, depth.size()) : schedule.steps * schedule.partitions,
      isSecondForm};
  if (hasBytes) {
    setByteOperand(emitter, contraction.left, corner, {rows, tile[1], height}, depth, product.rows);
    setByteOperand(emitter, contraction.right, corner, {columns, tile[2], width}, depth, product.columns);
  }
  (usesMatrices ? multiplyByMatrices : multiplyByScalars)(emitter, product, [&](const TileResults& results) {
    std::vector<Point> points;
    for (const auto& [row, column, sum] : results) {
      Point& point = points.emplace_back(corner);
      bindTileElement(b, rows, tile[1], height, row, point);
      bindTileElement(b, columns, tile[2], width, column, point);
      point.known[contraction.reduction.get()] = sum;
    }
    emitter.emitResults(points);
  });
}

}  // namespace kiln::codegen
