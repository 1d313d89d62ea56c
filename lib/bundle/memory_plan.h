// From a plan and its sizes to places in memory. Needs no device.
#pragma once

#include "kiln/bundle/bundle.h"

namespace kiln {

/// A multiple of every device's storage buffer alignment.
inline constexpr int64_t bufferAlignment = 256;

/// The room that a buffer takes: never empty, aligned, and with its read slack.
int64_t paddedSize(int64_t bytes);

struct MemoryPlan {
  std::vector<int64_t> bytes;    ///< by tensor
  std::vector<int64_t> offsets;  ///< by tensor, in the arena
  int64_t arenaBytes = 0;
  std::vector<bool> barrierBefore;  ///< by step: it touches memory that an unfinished step touches
};

/// Tensors whose lifetimes do not meet may share memory. Inputs live from the start, and outputs to the end.
MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes);

}  // namespace kiln
