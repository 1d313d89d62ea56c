#include <utility>

#include "kiln/kernel/traversal.h"
#include "lib/schedule/emit/tiles.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

/// A body may choose between formulas by the position along a short axis, or by its remainder. An invocation
/// that takes a whole period knows each choice when compiling, and shares what the formulas have in common.
int64_t periodAlong(const std::vector<Value>& guards, const Expr& axis) {
  constexpr int64_t longest = 6;
  for (const Value& guard : guards) {
    const Expr& test = guard->indices[0];
    if (guard->operands[1]->opcode == Opcode::Constant || test.terms().size() != 1) continue;
    const AtomPointer& atom = test.terms()[0].factors[0];
    const bool choosesByAxis =
        Expr(atom) == axis || (atom->kind == Atom::Kind::Mod && atom->operands[0] == axis);
    if (choosesByAxis && atom->range.high < longest) return atom->range.high + 1;
  }
  return 1;
}

/// Of `axes`, the one along which most bytes are loaded contiguously. A store costs a SIMD target the same
/// either way.
size_t chooseLaneAxis(const Stage& kernel, const Axes& axes) {
  const std::vector<Value> loads = nodesOf(kernel.body, Opcode::Load);
  size_t choice = axes.back();
  double best = -1;
  for (const size_t axis : axes) {
    if (kernel.axes[axis].isConstant()) continue;
    double bytes = 0;
    for (const Value& load : loads) {
      if (isContiguousAlong(load, kernel.axes[axis])) bytes += estimate(storageBytes(*load->stage));
    }
    if (bytes >= best) std::tie(best, choice) = std::pair(bytes, axis);
  }
  return choice;
}

struct Tiling {
  Axes outerAxes;
  Axes periodicAxes;
  Shape periods;
  Axes laneAxes;

  Tiling(const LoweredKernel& lowered, const Target& target) {
    const Stage& kernel = *lowered.stage;
    if (!lowered.reduction) findPeriods(kernel, target);
    laneAxes = without(storageOrder(kernel), periodicAxes);
    if (laneAxes.empty() || (!target.isSimd() && periods.empty())) return;
    const size_t axis = chooseLaneAxis(kernel, laneAxes);
    const Expr& length = kernel.shape[axis];
    laneAxes = without(laneAxes, {axis});
    // Running on into the next row fills the vectors of a short axis, at the price of scattered broadcasts.
    if (!periods.empty() || !length.isConstant() ||
        (length.constant() % target.simdWidth != 0 && coverage(length, target.simdWidth) > 0.7)) {
      outerAxes = std::exchange(laneAxes, {});
    }
    laneAxes.push_back(axis);
  }

  void findPeriods(const Stage& kernel, const Target& target) {
    const std::vector<Value> guards = nodesOf(kernel.body, Opcode::Guard);
    bool fillsLanes = false;
    for (const size_t axis : storageOrder(kernel)) {
      if (const int64_t period = periodAlong(guards, kernel.axes[axis]); period > 1 && periods.size() < 2) {
        periodicAxes.push_back(axis);
        periods.emplace_back(period);
      } else {
        fillsLanes = fillsLanes || estimate(kernel.shape[axis]) >= static_cast<double>(target.simdWidth);
      }
    }
    if (fillsLanes) return;
    periodicAxes.clear();
    periods.clear();
  }
};

}  // namespace

Schedules proposeMaps(const LoweredKernel& kernel, const Target& target) {
  if (const auto* contraction = kernel.as<Contraction>(); contraction && contraction->laneAxis) return {};
  const Stage& stage = *kernel.stage;
  const Tiling tiling(kernel, target);
  const Expr vectorCount = ceilDiv(AxisGroup(stage, tiling.laneAxes).size(), target.simdWidth);
  Schedules schedules{{Schedule::Kind::Map}};
  constexpr size_t smallBody = 40;
  if (!tiling.periods.empty() || nodesOf(stage.body).size() >= smallBody) return schedules;
  for (const int64_t vectors : {2, 4}) {
    if (mod(vectorCount, vectors) != 0 || vectorCount == 0) break;
    // A GPU gains from loading four elements at once, unless that leaves it too few invocations.
    const bool isBest =
        target.isSimd() ||
        (vectors == quad && estimate(vectorCount) >= static_cast<double>(quad * target.invocationsToFill()));
    schedules.insert(isBest ? schedules.begin() : schedules.end(),
                     {.kind = Schedule::Kind::Map, .vectors = vectors});
  }
  return schedules;
}

void emitMap(Emitter& emitter, const LoweredKernel& kernel, const Schedule& schedule) {
  Builder& b = emitter.builder();
  const Tiling tiling(kernel, b.target());
  const AxisGroup outerGroup(*kernel.stage, tiling.outerAxes);
  const AxisGroup periodic(*kernel.stage, tiling.periodicAxes);
  const AxisGroup laneGroup(*kernel.stage, tiling.laneAxes);
  const Expr vectorCount = ceilDiv(laneGroup.size(), b.target().simdWidth);
  Shape tiles{outerGroup.size()};
  for (size_t i = 0; i < tiling.periods.size(); ++i)
    tiles.push_back(ceilDiv(periodic.shape[i], tiling.periods[i]));
  tiles.push_back(ceilDiv(vectorCount, schedule.vectors));
  const Indices tile = tileOfInvocation(b, tiles);

  std::vector<Point> points;
  for (int64_t phase = 0; phase < product(tiling.periods).constant(); ++phase) {
    Indices position = unflatten(phase, tiling.periods);
    for (size_t i = 0; i < position.size(); ++i) position[i] = position[i] + tile[i + 1] * tiling.periods[i];
    for (int64_t vector = 0; vector < schedule.vectors; ++vector) {
      Point& point = points.emplace_back();
      outerGroup.bindTo(point.bindings, tile[0]);
      bindIndices(point.bindings, periodic.variables, position);
      point.activity.exists = b.condition(inside(position, periodic.shape));
      bindLanes(b, laneGroup, tileElement(b, tile.back(), schedule.vectors, vector, vectorCount), point);
    }
  }
  const Value& reduction = kernel.reduction;
  if (reduction) emitter.emitReduction(reduction, points);
  if (reduction && reduction->isContraction) return emitter.emitResultsApart(points);
  emitter.emitResults(points);
}

}  // namespace kiln::codegen
