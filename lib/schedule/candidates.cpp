#include "lib/schedule/candidates.h"

#include <algorithm>

#include "lib/lower/analysis.h"
#include "lib/schedule/emit/loops.h"
#include "lib/schedule/fingerprint.h"
#include "lib/schedule/schedules.h"

namespace kiln::codegen {
namespace {

using Kind = Schedule::Kind;
constexpr std::array kindNames{"custom",          "scatter",       "map",           "register_tiles",
                               "shared_tiles",    "matrix_vector", "row_reduction", "attention",
                               "attention_tiles", "serial"};

}  // namespace

std::string toString(const Schedule& schedule) {
  return concat(kindNames.at(static_cast<size_t>(schedule.kind)), " tile ", schedule.rows, 'x',
                schedule.vectors, " group ", schedule.groupRows, 'x', schedule.groupColumns, 'x',
                schedule.partitions, " steps ", schedule.steps, schedule.rowsInnermost ? " by columns" : "");
}

// Released bundles and reports call register tiles on a SIMD target "lane_select", and have one name for
// all attention.
std::string nameOf(Kind kind, const Target& target) {
  if (kind == Kind::AttentionTiles) kind = Kind::Attention;
  return kind == Kind::RegisterTiles && target.isSimd() ? "lane_select"
                                                        : kindNames.at(static_cast<size_t>(kind));
}

Schedules candidateSchedules(const LoweredKernel& kernel, const Target& target) {
  if (kernel.as<PluginKernel>()) return {{Kind::Plugin}};
  if (kernel.as<Scatter>()) return {{Kind::Scatter}};
  if (kernel.as<Statistics>()) return proposeRows(kernel, target);
  if (kernel.as<RowProducts>()) return {matrixVectorOfSize(target.workgroupSize, 1, 4)};
  Schedules all;
  const auto add = [&](const auto&... proposers) {
    (std::ranges::copy(proposers(kernel, target), std::back_inserter(all)), ...);
  };
  if (kernel.as<Attention>()) {
    add(proposeAttentionTiles, proposeAttention);
  } else {
    add(proposeSharedTiles, proposeRows, proposeMatrixVector, proposeRegisterTiles, proposeMaps);
  }
  return all;
}

Schedules promisingSchedules(const LoweredKernel& kernel, const Target& target) {
  constexpr int64_t mostOfOneKind = 12;
  Schedules kept;
  for (const Schedule& schedule : candidateSchedules(kernel, target)) {
    if (std::ranges::count(kept, schedule.kind, &Schedule::kind) < mostOfOneKind) kept.push_back(schedule);
  }
  return kept;
}

Schedule chooseSchedule(const LoweredKernel& kernel, const Target& target) {
  const Schedules candidates = candidateSchedules(kernel, target);
  if (target.tuning.empty() || candidates.size() == 1) return candidates[0];
  const auto tuned = target.tuning.find(tuningKey(*kernel.stage));
  const auto isTuned = [&](const Schedule& schedule) {
    return tuned != target.tuning.end() && toString(schedule) == tuned->second;
  };
  const auto found = std::ranges::find_if(candidates, isTuned);
  return found == candidates.end() ? candidates[0] : *found;
}

std::optional<Schedule> smallerSchedule(Schedule schedule) {
  if (schedule.kind == Kind::SharedTiles || schedule.kind == Kind::MatrixVector)
    return Schedule{.kind = Kind::RegisterTiles, .rows = 2};
  if (schedule.kind == Kind::AttentionTiles) return Schedule{.kind = Kind::Attention, .groupRows = 64};
  for (int64_t* count : {&schedule.steps, &schedule.rows, &schedule.vectors}) {
    if (*count <= 1) continue;
    *count /= 2;
    return schedule;
  }
  return std::nullopt;
}

std::optional<FewRows> scheduleForFewRows(const LoweredKernel& kernel, const Target& target,
                                          const Schedule& usual) {
  const auto* attention = kernel.as<Attention>();
  const Contraction* contraction = attention ? &attention->mixing : kernel.as<Contraction>();
  if (!contraction || contraction->columnAxes.empty() || contraction->reduction->indices.size() != 1)
    return std::nullopt;
  const Expr rows = AxisGroup(*kernel.stage, contraction->rowAxes).size();
  const Expr isFew = target.fewRows - rows;
  SizeValues ones;
  forEachVariable(rows, [&](const Atom& size) { ones[size.name] = 1; });
  if (rows.isConstant() || evaluate(isFew, ones) < 0) return std::nullopt;

  Schedule schedule = usual;
  if (attention) {
    schedule = attentionForOneQuery(kernel, target, usual.workgroupSize());
  } else if (usual.kind == Kind::SharedTiles && isReal(contraction->reduction.type())) {
    schedule = matrixVectorOfSize(usual.workgroupSize(), 1, 4);
  } else if (usual.kind == Kind::RegisterTiles && target.isSimd()) {
    schedule.rows = 1;
  }
  return schedule == usual ? std::nullopt : std::optional(FewRows{isFew, schedule});
}

}  // namespace kiln::codegen
