// lavapipe runs each dispatch on a pool of workers, which it wakes all at once. Linux often puts several of
// them on one processor and leaves another idle, which halves the speed of a machine with two.
#pragma once

#include <functional>

namespace kiln::runtime::vulkan {

/// Calls `createDevice`, which must not throw. If that starts lavapipe's workers, keeps them on separate
/// processors. It touches no other thread.
void spreadWorkersOf(const std::function<void()>& createDevice);

}  // namespace kiln::runtime::vulkan
