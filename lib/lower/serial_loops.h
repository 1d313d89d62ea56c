// A loop whose trips are small makes many of them in one dispatch, and tests its condition on the device.
#pragma once

#include "lib/lower/serial_kernels.h"
#include "lib/plan/target.h"

namespace kiln {

struct LoweredModel;

struct SerialLoop {
  CountedLoop loop;
  /// It is 1 in the runs whose trips are small enough, and otherwise 0.
  Expr isUsed{};
  // A dispatch starts with the counter at `first`, and makes up to `trips` trips. The plan sets both.
  Expr first{};
  Expr trips{};
  Expr mostTrips{};  ///< what to set `trips` to
  /// The loop's copies are kernels here too.
  SerialKernels trip{};

  /// These are copied into the pool before the loop, in this order, and out of it afterwards.
  std::vector<const Stage*> carried{};
  struct Stack {
    const Stage* destination;
    const Stage* pieces;  ///< in the pool, with a row for each trip of one dispatch
  };
  std::vector<Stack> stacks{};
  /// In the pool: how many trips were made, and whether the loop goes on. It is null if only the counter can
  /// end the loop.
  const Stage* status = nullptr;
};

/// Layouts must be final.
std::vector<SerialLoop> findSerialLoops(LoweredModel& model, const Target& target);

}  // namespace kiln
