#include "backends/vulkan/device/worker_threads.h"

#include <algorithm>
#include <thread>

namespace kiln::runtime::vulkan {

// lavapipe starts a thread for its queue, some rasterisers that name themselves, and as many workers that do
// not. A driver whose threads look different is left alone.
void WorkerThreads::start(const std::function<void()>& createDevice) {
  constexpr const char* unnamed = "kiln-lavapipe";
  constexpr const char* rasteriser = "llvmpipe-";
  constexpr size_t fewestThreads = 5;
  constexpr int mostAttempts = 100;
  if (isSetInEnvironment("KILN_NO_THREAD_PINNING")) return createDevice();
  const std::vector<int> threads = threadsStartedBy(createDevice, unnamed, rasteriser);

  // A thread that has not run yet has not named itself.
  for (int attempt = 0; threads.size() >= fewestThreads && attempt < mostAttempts; ++attempt) {
    std::vector<int> workers;
    size_t rasterisers = 0;
    for (const int thread : threads) {
      const std::string name = nameOfThread(thread);
      if (name.starts_with(rasteriser)) ++rasterisers;
      if (name == unnamed && rasterisers > 0) workers.push_back(thread);
    }
    if (rasterisers > 1 && workers.size() == rasterisers) {
      workers_ = std::move(workers);
      queueThread_ = threads[0];
      return pin();
    }
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void WorkerThreads::pin() {
  keepApart(workers_, queueThread_);
  isPinned_ = true;
  seen_ = timesOf(workers_);
}

void WorkerThreads::review() {
  using namespace std::chrono_literals;
  // Workers wait for up to an eighth of their running time when alone, and for over half beside a busy
  // program.
  constexpr double mostWaiting = 0.3;
  constexpr double fewestSecondsToJudge = 0.1;
  constexpr std::chrono::milliseconds longestPause = 8s;
  const Clock::time_point now = Clock::now();
  if (workers_.empty() || now < nextReview_) return;
  nextReview_ = now + 50ms;
  if (!isPinned_) return pin();

  const ThreadTimes times = timesOf(workers_);
  const double running = times.running - seen_.running;
  if (running < fewestSecondsToJudge) return;
  if (times.waiting - seen_.waiting > mostWaiting * running) {
    for (const int worker : workers_) keepApart({worker}, queueThread_);  // One thread's share is everything.
    isPinned_ = false;
    nextReview_ = now + pause_;
    pause_ = std::min(2 * pause_, longestPause);
  } else {
    pause_ = shortestPause;
  }
  seen_ = times;
}

}  // namespace kiln::runtime::vulkan
