// Assigns a plan's tensors to offsets in one arena, for given sizes. It needs no device.
#pragma once

#include "lib/plan/occupancy.h"
#include "lib/plan/plan.h"

namespace kiln {

/// A multiple of every device's storage buffer alignment.
inline constexpr int64_t bufferAlignment = 256;

/// The room that a buffer takes: never empty, aligned, and with its read slack.
int64_t paddedSize(int64_t bytes);

struct MemoryPlan {
  /// The offset of a tensor that is not in the arena: a state, or one whose size is known only while running.
  static constexpr int64_t outside = -1;

  std::vector<int64_t> bytes;    ///< by tensor, and 0 if it is not known yet
  std::vector<int64_t> offsets;  ///< by tensor, in the arena
  int64_t arenaBytes = 0;
  int64_t liveBytes = 0;  ///< the most that the arena's tensors hold at one time, without any padding
  std::multimap<int64_t, int64_t> lastUses;  ///< the outside tensors that are dead after each step
};

/// Each tensor's lifetime. Inputs live from time 0, step N runs at time N + 1, and outputs live to the end.
std::vector<Span> findLifetimes(const Plan& plan);

/// Tensors whose lifetimes do not overlap may share memory. Each also has room for `laterSizes`, if given.
/// Without an arena, every tensor is outside.
MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes, const SizeValues& laterSizes = {},
                      bool hasArena = true);

}  // namespace kiln
