// A long run of tiny kernels, as an unrolled loop leaves, takes one dispatch for every dozen of them.
#pragma once

#include "lib/lower/serial_kernels.h"

namespace kiln {

struct LoweredModel;

struct SerialChain {
  SerialKernels links;
  /// Something outside the chain reads these, so they are copied out of its pool.
  std::vector<const Stage*> results;
};

/// Each chain by its first kernel. Layouts must be final.
std::map<const Stage*, SerialChain> findSerialChains(LoweredModel& model);

}  // namespace kiln
