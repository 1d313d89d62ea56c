#include "lib/schedule/candidates.h"

#include <algorithm>

#include "lib/lower/analysis.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/fingerprint.h"
#include "lib/schedule/schedules.h"

namespace kiln::vulkan {
namespace {

using Kind = Schedule::Kind;
constexpr std::array kindNames{"custom",       "scatter",       "map",           "register_tiles",
                               "shared_tiles", "matrix_vector", "row_reduction", "attention"};

}  // namespace

std::string toString(const Schedule& schedule) {
  return concat(kindNames.at(static_cast<size_t>(schedule.kind)), " tile ", schedule.rows, 'x',
                schedule.vectors, " group ", schedule.groupRows, 'x', schedule.groupColumns, 'x',
                schedule.partitions, " steps ", schedule.steps, schedule.rowsInnermost ? " by columns" : "");
}

std::string nameOf(Kind kind, const Target& target) {
  return kind == Kind::RegisterTiles && target.isSimd() ? "lane_select"
                                                        : kindNames.at(static_cast<size_t>(kind));
}

Schedules candidateSchedules(const Stage& kernel, const Target& target) {
  if (kernel.body->opcode == Opcode::PluginCode) return {{Kind::Custom}};
  if (kernel.body->opcode == Opcode::Scatter) return {{Kind::Scatter}};
  if (findAttention(kernel)) return proposeAttention(kernel, target);
  if (needsRows(kernel)) return proposeRows(kernel, target);
  Schedules all;
  for (const auto propose :
       {proposeSharedTiles, proposeRows, proposeMatrixVector, proposeRegisterTiles, proposeMaps})
    std::ranges::copy(propose(kernel, target), std::back_inserter(all));
  return all;
}

Schedule chooseSchedule(const Stage& kernel, const Target& target) {
  const Schedules candidates = candidateSchedules(kernel, target);
  if (target.tuning.empty() || candidates.size() == 1) return candidates[0];
  const auto tuned = target.tuning.find(tuningKey(kernel));
  const auto isTuned = [&](const Schedule& schedule) {
    return tuned != target.tuning.end() && toString(schedule) == tuned->second;
  };
  const auto found = std::ranges::find_if(candidates, isTuned);
  return found == candidates.end() ? candidates[0] : *found;
}

std::optional<Schedule> smallerSchedule(Schedule schedule) {
  if (schedule.kind == Kind::SharedTiles || schedule.kind == Kind::MatrixVector)
    return Schedule{.kind = Kind::RegisterTiles, .rows = 2};
  for (int64_t* count : {&schedule.steps, &schedule.rows, &schedule.vectors}) {
    if (*count <= 1) continue;
    *count /= 2;
    return schedule;
  }
  return std::nullopt;
}

std::optional<FewRows> scheduleForFewRows(const Stage& kernel, const Target& target, const Schedule& usual) {
  const auto attention = findAttention(kernel);
  const auto contraction = attention ? attention->mixing : findContraction(kernel);
  if (!contraction || contraction->columnAxes.empty() || contraction->reduction->indices.size() != 1)
    return std::nullopt;
  const Expr rows = AxisGroup(kernel, contraction->rowAxes).extent();
  const Expr isFew = target.fewRows - rows;
  SizeValues ones;
  forEachVariable(rows, [&](const Atom& size) { ones[size.name] = 1; });
  if (rows.isConstant() || evaluate(isFew, ones) < 0) return std::nullopt;

  Schedule schedule = usual;
  if (usual.kind == Kind::Attention) {
    schedule = attentionForOneQuery(kernel, target, usual.workgroupSize());
  } else if (usual.kind == Kind::SharedTiles) {
    schedule = matrixVectorOfSize(usual.workgroupSize(), 1, 4);
  } else if (usual.kind == Kind::RegisterTiles && target.isSimd()) {
    schedule.rows = 1;
  }
  return schedule == usual ? std::nullopt : std::optional(FewRows{isFew, schedule});
}

}  // namespace kiln::vulkan
