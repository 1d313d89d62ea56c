#pragma once

#include "lib/schedule/target.h"

namespace kiln::vulkan {

/// A model's kernels, and the graph that its ports point into.
struct DeviceModel {
  std::unique_ptr<Ir> ir;
  LoweredModel lowered;
};

DeviceModel lowerFor(const Ir& ir, const Target& target, const std::vector<StatePair>& states);

/// Lowers, schedules and compiles. Needs no device, and the same model always gives the same bundle.
Bundle compileBundle(const Ir& ir, const Target& target, const std::vector<StatePair>& states = {});

}  // namespace kiln::vulkan
