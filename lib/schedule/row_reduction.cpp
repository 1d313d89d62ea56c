#include <algorithm>
#include <cmath>

#include "backends/vulkan/printer/glsl.h"
#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/emit/workgroup.h"
#include "lib/schedule/schedules.h"
#include "lib/schedule/weights/packing.h"

namespace kiln::vulkan {
namespace {

double lengthOf(const Value& reduction) { return estimate(product(extentsOf(reduction->indices))); }

bool suitsRows(const Stage& kernel, const Target& target) {
  const Value reduction = findReduction(kernel.body);
  if (!reduction || lengthOf(reduction) < (target.isSimd() ? 16 : 64)) return false;
  Value streamed = reduction;
  if (const auto contraction = findContraction(kernel); contraction && contraction->laneAxis) {
    // Tiles are better unless they would have to gather the right operand.
    if (canPack(*contraction) || reduction->indices.size() > 1) return false;
    streamed = contraction->right;
  }
  const bool fewResults = estimate(product(kernel.shape)) < static_cast<double>(target.workgroupSize);
  return fewResults || std::ranges::any_of(reduction->indices, [&](const Expr& variable) {
           return readsAlong(streamed, variable) && (reduction->indices.size() == 1 || !target.isSimd() ||
                                                     nodesOf(reduction, Opcode::Guard).empty());
         });
}

class Rows {
 public:
  Rows(Emitter& emitter, const Schedule& schedule)
      : emitter_(emitter),
        shader_(emitter.shader()),
        schedule_(schedule),
        local_(shader_.localIndex(schedule.partitions)) {}

  void emit(const Stage& kernel) {
    const Statistics statistics =
        findStatistics(kernel).value_or(Statistics{{findReduction(kernel.body)}, storageOrder(kernel), {}});
    const AxisGroup rows(kernel, statistics.acrossRows);
    rows.bindTo(row_.bindings, shader_.groupIndex(rows.extent()));
    for (const Value& reduction : statistics.reductions) {
      emitter_.define(reduction, {reduce(reduction), true});
      emitter_.defineWhatFollows(kernel.body);
    }
    if (statistics.alongRow.empty()) return emitter_.emitResult(kernel, row_, {"local == 0", true});
    walk(AxisGroup(kernel, statistics.alongRow),
         [&](std::vector<Point>& points) { emitter_.emitResults(kernel, points); });
  }

 private:
  /// Shares out the positions of `axes`. Neighbouring invocations get neighbouring ones.
  void walk(const AxisGroup& axes, const std::function<void(std::vector<Point>&)>& visit) {
    const int64_t run = mod(axes.extent(), schedule_.vectors) == 0 ? schedule_.vectors : 1;
    const int64_t width = schedule_.partitions;
    const auto visitBlock = [&](const Expr& block, const Code& isUseful) {
      std::vector<Point> points(run, {row_.bindings, {{}, isUseful}});
      for (int64_t i = 0; i < run; ++i) axes.bindTo(points[i].bindings, (block * width + local_) * run + i);
      visit(points);
    };
    const Expr runs = floorDiv(axes.extent(), run);
    const Expr blocks = floorDiv(runs, width);
    const Expr rest = mod(runs, width);
    emitLoops(shader_, {blocks}, schedule_.steps, [&](const Indices& block) { visitBlock(block[0], {}); });
    emitLoop(shader_, min(rest, 1),
             [&](const Expr&) { visitBlock(blocks, shader_.condition({rest - 1 - local_})); });
  }

  std::string reduce(const Value& reduction) {
    const Value& term = reduction->operands[0];
    const ElementType type = reduction.type();
    Indices variables = reduction->indices;
    std::ranges::stable_partition(variables,
                                  [&](const Expr& variable) { return !readsAlong(term, variable); });
    std::string total = emitter_.declareAccumulator(reduction);
    walk(AxisGroup(variables), [&](std::vector<Point>& points) {
      for (Point& point : points) {
        std::string value = emitter_.emit(term, point).text;
        if (const std::string& isUseful = point.activity.isUseful.text; !isUseful.empty()) {
          const std::string nothing = literalText(shader_, type, identityOf(reduction->combiner, type));
          value = shader_.bind(glslType(type), selectText(isUseful, value, nothing));
        }
        emitter_.accumulate(reduction, total, value);
      }
    });
    combineAcrossWorkgroup(shader_, reduction->combiner, type, total);
    return total;
  }

  Emitter& emitter_;
  Shader& shader_;
  const Schedule& schedule_;
  Expr local_;
  Point row_;
};

}  // namespace

bool needsRows(const Stage& kernel) {
  const auto statistics = findStatistics(kernel);
  return statistics &&
         (statistics->reductions.size() > 1 ||
          (!statistics->alongRow.empty() && lengthOf(statistics->reductions[0]) >= shortestSharedRow));
}

Schedules proposeRows(const Stage& kernel, const Target& target) {
  if (!needsRows(kernel) && !suitsRows(kernel, target)) return {};
  const auto rows = [](int64_t width, int64_t vectors, int64_t steps) {
    return Schedule{.kind = Schedule::Kind::Rows, .vectors = vectors, .partitions = width, .steps = steps};
  };
  if (target.isSimd()) return {rows(target.simdWidth, 1, 8), rows(target.simdWidth, 1, 4)};
  constexpr int64_t narrowest = 32;
  const double length = lengthOf(findReduction(kernel.body));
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

void emitRows(Emitter& emitter, const Stage& kernel, const Schedule& schedule) {
  Rows(emitter, schedule).emit(kernel);
}

}  // namespace kiln::vulkan
