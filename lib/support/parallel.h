#pragma once

#include <cstddef>
#include <functional>

namespace kiln {

/// Calls `task` with each number below `count`, on every core. If tasks throw, the exception of the lowest
/// is passed on, so a failure reads the same with any number of threads.
void forEachInParallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace kiln
