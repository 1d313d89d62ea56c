#include <algorithm>
#include <cmath>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"
#include "lib/schedule/weights/packing.h"

namespace kiln::codegen {
namespace {

bool suitsRows(const LoweredKernel& kernel, const Target& target) {
  const Value& reduction = kernel.reduction;
  if (!reduction || estimate(termCount(reduction)) < target.shortestSharedReduction) return false;
  Value streamed = reduction;
  if (const auto* contraction = kernel.as<Contraction>(); contraction && contraction->laneAxis) {
    // Tiles are better unless they would have to gather the right operand.
    if (canPack(*contraction) || reduction->indices.size() > 1) return false;
    streamed = contraction->right;
  }
  const bool fewResults = estimate(product(kernel.stage->shape)) < static_cast<double>(target.workgroupSize);
  return fewResults || std::ranges::any_of(reduction->indices, [&](const Expr& variable) {
           return readsAlong(streamed, variable) && (reduction->indices.size() == 1 || !target.isSimd() ||
                                                     nodesOf(reduction, Opcode::Guard).empty());
         });
}

class Rows {
 public:
  Rows(Emitter& emitter, const Schedule& schedule)
      : emitter_(emitter),
        b_(emitter.builder()),
        schedule_(schedule),
        local_(b_.localIndex(schedule.partitions)) {}

  void emit(const LoweredKernel& kernel) {
    const Stage& stage = *kernel.stage;
    const Statistics statistics = kernel.as<Statistics>()
                                      ? *kernel.as<Statistics>()
                                      : Statistics{{kernel.reduction}, storageOrder(stage), {}};
    const AxisGroup rows(stage, statistics.acrossRows);
    rows.bindTo(row_.bindings, groupIndex(b_, rows.size()));
    define(statistics.reductions, row_);
    if (statistics.alongRow.empty()) return emitter_.emitResult(row_, b_.condition({-local_}));
    walk(AxisGroup(stage, statistics.alongRow),
         [&](std::vector<Point>& points) { emitter_.emitResults(points); });
  }

  void define(const std::vector<Value>& reductions, const Point& row) {
    row_.bindings = row.bindings;
    for (const Value& reduction : reductions) {
      emitter_.define(reduction, reduce(reduction));
      emitter_.defineWhatFollows();
    }
  }

 private:
  /// Shares out the positions of `axes`. Neighbouring invocations get neighbouring ones.
  void walk(const AxisGroup& axes, const std::function<void(std::vector<Point>&)>& visit) {
    const int64_t run = mod(axes.size(), schedule_.vectors) == 0 ? schedule_.vectors : 1;
    const int64_t width = schedule_.partitions;
    const auto visitBlock = [&](const Expr& block, Id isUseful) {
      std::vector<Point> points(run, {row_.bindings, {{}, isUseful}});
      for (int64_t i = 0; i < run; ++i) axes.bindTo(points[i].bindings, (block * width + local_) * run + i);
      visit(points);
    };
    const Expr runs = floorDiv(axes.size(), run);
    const Expr blocks = floorDiv(runs, width);
    const Expr rest = mod(runs, width);
    emitLoops(b_, {blocks}, schedule_.steps, [&](const Indices& block) { visitBlock(block[0], {}); });
    emitLoop(b_, min(rest, 1), [&](const Expr&) { visitBlock(blocks, b_.condition({rest - 1 - local_})); });
  }

  Id reduce(const Value& reduction) {
    const Value& term = reduction->operands[0];
    const ElementType type = reduction.type();
    Indices variables = reduction->indices;
    std::ranges::stable_partition(variables,
                                  [&](const Expr& variable) { return !readsAlong(term, variable); });
    const Variable total = emitter_.declareAccumulator(reduction);
    const Id identity = b_.constant(type, identityOf(reduction->combiner, type));
    walk(AxisGroup(variables), [&](std::vector<Point>& points) {
      for (Point& point : points)
        emitter_.accumulate(reduction, total,
                            b_.select(point.activity.isUseful, emitter_.emit(term, point), identity));
    });
    return combineAcrossWorkgroup(b_, reduction->combiner, type, b_.read(total));
  }

  Emitter& emitter_;
  Builder& b_;
  const Schedule& schedule_;
  Expr local_;
  Point row_;
};

}  // namespace

Schedules proposeRows(const LoweredKernel& kernel, const Target& target) {
  if (!kernel.as<Statistics>() && !suitsRows(kernel, target)) return {};
  const auto rows = [](int64_t width, int64_t vectors, int64_t steps) {
    return Schedule{.kind = Schedule::Kind::Rows, .vectors = vectors, .partitions = width, .steps = steps};
  };
  if (target.isSimd()) return {rows(target.simdWidth, 1, 8), rows(target.simdWidth, 1, 4)};
  constexpr int64_t narrowest = 32;
  // A few rows of a dynamic length leave the device idle if they are short, so only long ones matter.
  const Expr steps = termCount(kernel.reduction);
  const Expr results = product(kernel.stage->shape);
  const double rowCount = estimate(results) / (kernel.as<Statistics>() ? estimate(steps) : 1);
  constexpr double longRow = 4096;
  const bool mayBeLong = !steps.isConstant() && rowCount < static_cast<double>(target.cores);
  const double length = std::max(estimate(steps), mayBeLong ? longRow : 0);
  const int64_t vectors = length >= quad * narrowest ? quad : 1;
  Schedules schedules;
  for (int64_t width = narrowest; width <= target.mostInvocations(); width *= 2)
    schedules.push_back(rows(width, vectors, 2));
  // Each invocation should have several elements to set against the cost of combining.
  keepBest(schedules, 3, [&](const Schedule& schedule) {
    return -std::abs(std::log(length / static_cast<double>(2 * quad * schedule.partitions)));
  });
  return schedules;
}

void emitRows(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule) {
  Rows(emitter, schedule).emit(kernel);
}

void defineStatistics(Emitter& emitter, const std::vector<Value>& reductions, const Point& row) {
  const Schedule schedule{
      .vectors = quad, .partitions = emitter.builder().shader().workgroupSize, .steps = 2};
  Rows(emitter, schedule).define(reductions, row);
}

}  // namespace kiln::codegen
