#include "backends/vulkan/printer/glsl.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {

Schedule matrixVectorOfSize(int64_t workgroupSize, int64_t rows, int64_t groupColumns) {
  // Eight steps are one word of the narrowest weights.
  return {.kind = Schedule::Kind::MatrixVector,
          .rows = rows,
          .vectors = quad,
          .groupColumns = groupColumns,
          .partitions = workgroupSize / groupColumns,
          .steps = 8};
}

Schedules proposeMatrixVector(const Stage& kernel, const Target& target) {
  constexpr double leastDepth = 64;
  constexpr double mostRows = 64;
  const auto contraction = findContraction(kernel);
  if (target.isSimd() || !contraction || contraction->columnAxes.empty() ||
      contraction->reduction.type() != ElementType::Float32) {
    return {};
  }
  const double rows = estimate(AxisGroup(kernel, contraction->rowAxes).extent());
  const double depth = estimate(product(extentsOf(contraction->reduction->indices)));
  // A large batch of thin products would leave most of each workgroup idle, and fills the device anyway.
  const bool isThinBatch = estimate(AxisGroup(kernel, contraction->columnAxes).extent()) < 2 * quad &&
                           estimate(product(kernel.shape)) > static_cast<double>(target.invocationsToFill());
  if (rows > mostRows || depth < leastDepth || isThinBatch) return {};
  Schedules schedules;
  for (const int64_t groupColumns : {8, 4, 16, 2})
    schedules.push_back(matrixVectorOfSize(target.workgroupSize,
                                           rows < 2   ? 1
                                           : rows < 4 ? 2
                                                      : 4,
                                           groupColumns));
  // Wide groups read whole cache lines, and narrow ones make more groups of a small product.
  const double invocations =
      estimate(product(kernel.shape)) * static_cast<double>(target.workgroupSize) / (quad * 8);
  if (depth >= 4 * leastDepth && invocations < static_cast<double>(target.invocationsToFill()))
    std::swap(schedules[0], schedules[1]);
  return schedules;
}

void emitMatrixVector(Emitter& emitter, const Stage& kernel, const Schedule& schedule) {
  Shader& shader = emitter.shader();
  const auto contraction = findContraction(kernel);
  if (!contraction) throw InternalError("a matrix-vector schedule needs a contraction");
  const AxisGroup batch(kernel, contraction->sharedAxes);
  const AxisGroup rows(kernel, contraction->rowAxes);
  const AxisGroup columns(kernel, columnsWithLanesLast(*contraction));
  const AxisGroup depth(contraction->reduction->indices);
  const int64_t tileColumns = schedule.groupColumns * schedule.vectors;
  const Indices owner =
      unflatten(shader.localIndex(schedule.workgroupSize()), {schedule.partitions, schedule.groupColumns});
  // Tiles of one panel are neighbours, so that all but the first find it in the cache.
  const Indices tile = tileOfWorkgroup(shader, {batch.extent(), ceilDiv(columns.extent(), tileColumns),
                                                ceilDiv(rows.extent(), schedule.rows)});
  const auto pointAt = [&](const Expr& element) {
    const Indices offset = unflatten(element, {schedule.rows, schedule.vectors});
    Point point;
    batch.bindTo(point.bindings, tile[0]);
    bindTileElement(shader, rows, tile[2], schedule.rows, offset[0], point);
    bindTileElement(shader, columns, tile[1], tileColumns, owner[1] * schedule.vectors + offset[1], point);
    return point;
  };

  std::vector<Point> points;
  Strings sums;
  for (int64_t i = 0; i < schedule.rows * schedule.vectors; ++i) {
    points.push_back(pointAt(i));
    sums.push_back(emitter.declareSum(contraction->reduction));
  }
  const int64_t slabDepth = schedule.partitions * schedule.steps;
  emitLoop(shader, ceilDiv(depth.extent(), slabDepth), [&](const Expr& slab) {
    for (int64_t step = 0; step < schedule.steps; ++step) {
      for (size_t i = 0; i < points.size(); ++i) {
        Point point{points[i].bindings};
        bindTileElement(shader, depth, slab, slabDepth, owner[0] * schedule.steps + step, point);
        const std::string left = emitter.emitOrZero(contraction->left, point);
        emitter.multiplyAdd(sums[i], left, emitter.emitOrZero(contraction->right, point));
      }
    }
  });

  for (std::string& sum : sums) sum = emitter.finishSum(sum);
  sumAcrossPartitions(shader, sums, owner[0], owner[1], [&](const Expr& element, const std::string& sum) {
    Point point = pointAt(element);
    point.known[contraction->reduction.get()] = {sum, true};
    emitter.emitResult(kernel, point, point.activity.exists);
  });
}

}  // namespace kiln::vulkan
