#include <algorithm>

#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

/// Adds the products at some adjacent steps. They usually share their weights' scale, and are all inside the
/// depth or all beyond it. Each of those then costs one instruction for the whole run.
void addRun(Emitter& emitter, const Contraction& contraction, std::vector<Point>& run, Variable sum) {
  Builder& b = emitter.builder();
  const Id exists = run[0].activity.exists;
  const bool existsWhole =
      std::ranges::all_of(run, [&](const Point& step) { return step.activity.exists == exists; });
  const Value& right = contraction.right;
  const auto sharesScale = [&](Point& step) {
    return emitter.emit(right->operands[1], step) == emitter.emit(right->operands[1], run[0]);
  };
  const bool isScaled = existsWhole && right->opcode == Opcode::Mul && std::ranges::all_of(run, sharesScale);
  if (!isScaled && !(existsWhole && exists)) {
    for (Point& step : run) {
      const Id left = emitter.emitOrZero(contraction.left, step);
      emitter.multiplyAdd(sum, left, emitter.emitOrZero(right, step));
    }
    return;
  }
  const Variable part = b.declare(b.floating(0));
  for (Point& step : run) {
    const Id left = emitter.emit(contraction.left, step);
    emitter.multiplyAdd(part, left, emitter.emit(isScaled ? right->operands[0] : right, step));
  }
  const Id scale = isScaled ? emitter.emitOrZero(right->operands[1], run[0]) : b.floating(1);
  emitter.multiplyAdd(sum, b.select(exists, b.read(part), b.floating(0)), scale);
}

}  // namespace

Schedule matrixVectorOfSize(int64_t workgroupSize, int64_t rows, int64_t groupColumns) {
  // Eight steps are one word of the smallest weight format.
  return {.kind = Schedule::Kind::MatrixVector,
          .rows = rows,
          .vectors = quad,
          .groupColumns = groupColumns,
          .partitions = workgroupSize / groupColumns,
          .steps = 8};
}

Schedules proposeMatrixVector(const LoweredKernel& kernel, const Target& target) {
  constexpr double leastDepth = 64;
  constexpr double mostRows = 64;
  const auto* contraction = kernel.as<Contraction>();
  if (target.isSimd() || !contraction || contraction->columnAxes.empty() ||
      contraction->reduction.type() != ElementType::Float32) {
    return {};
  }
  const double rows = estimate(AxisGroup(*kernel.stage, contraction->rowAxes).size());
  const double depth = estimate(termCount(contraction->reduction));
  // A large batch of thin matmuls would leave most of each workgroup idle, and fills the device anyway.
  const bool isThinBatch =
      estimate(AxisGroup(*kernel.stage, contraction->columnAxes).size()) < 2 * quad &&
      estimate(product(kernel.stage->shape)) > static_cast<double>(target.invocationsToFill());
  if (rows > mostRows || depth < leastDepth || isThinBatch) return {};
  Schedules schedules;
  for (const int64_t groupColumns : {8, 4, 16, 2})
    schedules.push_back(matrixVectorOfSize(target.workgroupSize,
                                           rows < 2   ? 1
                                           : rows < 4 ? 2
                                                      : 4,
                                           groupColumns));
  // Wide groups read whole cache lines, and narrow ones make more groups of a small matmul.
  const double invocations =
      estimate(product(kernel.stage->shape)) * static_cast<double>(target.workgroupSize) / (quad * 8);
  if (depth >= 4 * leastDepth && invocations < static_cast<double>(target.invocationsToFill()))
    std::swap(schedules[0], schedules[1]);
  return schedules;
}

void emitMatrixVector(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule) {
  Builder& b = emitter.builder();
  const auto [statistics, products] = kernel.as<RowProducts>()
                                          ? *kernel.as<RowProducts>()
                                          : RowProducts{{}, {std::get<Contraction>(kernel.kind)}};
  const Contraction* contraction = products.data();
  const AxisGroup batch(*kernel.stage, contraction->sharedAxes);
  const AxisGroup rows(*kernel.stage, contraction->rowAxes);
  const AxisGroup columns(*kernel.stage, columnsWithLanesLast(*contraction));
  const AxisGroup depth(contraction->reduction->indices);
  const int64_t tileColumns = schedule.groupColumns * schedule.vectors;
  const Indices owner =
      unflatten(b.localIndex(schedule.workgroupSize()), {schedule.partitions, schedule.groupColumns});
  // Tiles of one panel are neighbours, so that all but the first find it in the cache.
  const Indices tile = tileOfWorkgroup(
      b, {batch.size(), ceilDiv(columns.size(), tileColumns), ceilDiv(rows.size(), schedule.rows)});
  const auto pointAt = [&](const Expr& element) {
    const Indices offset = unflatten(element, {schedule.rows, schedule.vectors});
    Point point;
    batch.bindTo(point.bindings, tile[0]);
    bindTileElement(b, rows, tile[2], schedule.rows, offset[0], point);
    bindTileElement(b, columns, tile[1], tileColumns, owner[1] * schedule.vectors + offset[1], point);
    return point;
  };

  std::vector<Point> points;
  for (int64_t i = 0; i < schedule.rows * schedule.vectors; ++i) points.push_back(pointAt(i));
  defineStatistics(emitter, statistics, points[0]);
  std::vector<std::vector<Variable>> sums(products.size());
  for (std::vector<Variable>& ofProduct : sums) {
    for (size_t i = 0; i < points.size(); ++i)
      ofProduct.push_back(emitter.declareSum(contraction->reduction));
  }
  const int64_t slabDepth = schedule.partitions * schedule.steps;
  emitLoop(b, ceilDiv(depth.size(), slabDepth), [&](const Expr& slab) {
    for (size_t i = 0; i < points.size(); ++i) {
      std::vector<Point> run(schedule.steps, {points[i].bindings});
      for (int64_t step = 0; step < schedule.steps; ++step)
        bindTileElement(b, depth, slab, slabDepth, owner[0] * schedule.steps + step, run[step]);
      for (size_t product = 0; product < products.size(); ++product)
        addRun(emitter, products[product], run, sums[product][i]);
    }
  });

  const auto addUp = [&](size_t product, const std::function<void(const Expr&, Id)>& use) {
    Ids partials;
    for (const Variable sum : sums[product]) partials.push_back(emitter.finishSum(sum));
    sumAcrossPartitions(b, partials, owner[0], owner[1], use);
  };
  // Several products come in a tile of one row, of which an invocation gets at most one element: the same
  // one of each product.
  std::vector<Variable> others;
  for (size_t product = 1; product < products.size(); ++product) {
    others.push_back(b.declare(b.floating(0)));
    addUp(product, [&](const Expr&, Id sum) { b.assign(others.back(), sum); });
  }
  addUp(0, [&](const Expr& element, Id sum) {
    Point point = pointAt(element);
    point.known[contraction->reduction.get()] = sum;
    for (size_t i = 0; i < others.size(); ++i)
      point.known[products[i + 1].reduction.get()] = b.read(others[i]);
    emitter.emitResult(point, point.activity.exists);
  });
}

}  // namespace kiln::codegen
