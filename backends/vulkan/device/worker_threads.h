// lavapipe runs each dispatch on a pool of workers, which it wakes all at once. Linux often puts several of
// them on one processor and leaves another idle, which halves the speed of a machine with two.
#pragma once

#include <chrono>
#include <functional>

#include "lib/runtime/system/system.h"

namespace kiln::runtime::vulkan {

/// Keeps lavapipe's workers on separate processors while nothing else wants those. It changes no other
/// thread.
class WorkerThreads {
 public:
  /// Calls `createDevice`, which must not throw, and takes charge of any workers that it starts.
  void start(const std::function<void()>& createDevice);
  /// Call this before each submission. A dispatch waits for its slowest worker, so workers that have to queue
  /// for their processors are let go for a while.
  void review();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds shortestPause{500};

  void pin();

  std::vector<int> workers_;
  int queueThread_ = 0;  ///< It is never pinned, so it shows which processors the device may use.
  bool isPinned_ = false;
  ThreadTimes seen_;
  Clock::time_point nextReview_;
  std::chrono::milliseconds pause_ = shortestPause;
};

}  // namespace kiln::runtime::vulkan
