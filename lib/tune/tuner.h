// Implements --tune, which chooses each kernel's schedule by timing the candidates on a device.
#pragma once

#include "lib/verify/check.h"

namespace kiln {

struct TuningOptions {
  bool isOn = false;
  std::string file{};  ///< It holds the schedules to start from. With `isOn` it need not exist.
  double seconds = 120;
};

/// Adds to `build.target.tuning` the kernels that it lacks, the costliest first, until the time is up. A
/// schedule replaces the default only if it gives the same results in less time, alone and then in the whole
/// model. The first of `inputFolders` gives the sizes, if there is one.
void tune(const Ir& ir, BuildSettings& build, const Strings& inputFolders, double seconds,
          const Listener& listener);

}  // namespace kiln
