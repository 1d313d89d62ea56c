// Which schedules a kernel may have.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/plan/target.h"
#include "lib/schedule/schedule.h"

namespace kiln::codegen {

/// Never empty. The first is the default.
Schedules candidateSchedules(const LoweredKernel& kernel, const Target& target);
/// Those of them that are worth a tuner's time.
Schedules promisingSchedules(const LoweredKernel& kernel, const Target& target);
/// What the target's tuning chose, if that is still a candidate, and otherwise the default.
Schedule chooseSchedule(const LoweredKernel& kernel, const Target& target);

/// The same work with less unrolling, and so less code. Nothing if it is as small as can be.
std::optional<Schedule> smallerSchedule(Schedule schedule);

/// As `kiln inspect` shows it.
std::string nameOf(Schedule::Kind kind, const Target& target);

/// A decoder has many rows for its prompt and then one for each token, which no one schedule suits.
struct FewRows {
  Expr nonNegative;  ///< where the rows are few
  Schedule schedule;
};

/// Its workgroups are as large as those of `usual`, so that one shader can hold both.
std::optional<FewRows> scheduleForFewRows(const LoweredKernel& kernel, const Target& target,
                                          const Schedule& usual);

}  // namespace kiln::codegen
