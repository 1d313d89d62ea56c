// Faults and weak spots of particular drivers. The rest of the runtime asks for a quirk by name, and never
// for a vendor.
#pragma once

#include <cstdint>

namespace kiln::runtime::vulkan {

enum class Quirk : uint8_t {
  BrokenMatrices,       ///< cooperative matrices, or the full subgroups that they need, fail
  SlowMatrices,         ///< cooperative matrices are emulated, or are slower than scalar code
  CutsLoopsShort,       ///< see loop_watch.h
  CrowdsWorkers,        ///< see worker_threads.h
  MapsEachSet,          ///< every descriptor set takes one of the process's memory mappings
  SlowSoftwareKernels,  ///< it takes minutes to compile kernels for software devices, and runs them slowly
};

/// What tells drivers and generations of hardware apart. A property that the device does not report is 0.
struct DriverIdentity {
  uint32_t vendor = 0;
  uint32_t driver = 0;  ///< a VkDriverId
  uint32_t smallestSubgroup = 0;
  bool hasMixedSignDotProducts = false;
  int64_t lavapipeRelease = 0;  ///< Mesa's major version

  bool has(Quirk quirk) const;
};

}  // namespace kiln::runtime::vulkan
