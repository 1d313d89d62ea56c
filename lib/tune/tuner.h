// --tune: chooses each kernel's schedule by timing the candidates on a device.
#pragma once

#include "lib/verify/check.h"

namespace kiln {

/// A model on a device, which has run once.
struct LoadedModel {
  std::vector<Array> outputs;
  /// Each of these runs it again, and gives milliseconds: of the whole, or of each step.
  std::function<double()> time;
  std::function<std::vector<double>()> profile;
};

using Loader = std::function<LoadedModel(const Bundle&, const NamedArrays&)>;

/// Adds to `target.tuning` the kernels that it lacks, the costliest first, until the time is up. A schedule
/// replaces the default only if it gives the same results in less time, alone and then in the whole model.
void tune(const Ir& ir, const ConvertOptions& options, Target& target, const Loader& load,
          const Report& report);

}  // namespace kiln
