#include "backends/vulkan/device/worker_threads.h"

#include <chrono>
#include <thread>

#include "lib/runtime/system.h"

namespace kiln::runtime::vulkan {

// lavapipe starts a thread for its queue, some rasterisers that name themselves, and as many workers that do
// not. A driver whose threads look different is left alone.
void spreadWorkersOf(const std::function<void()>& createDevice) {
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
    if (rasterisers > 1 && workers.size() == rasterisers) return keepApart(workers);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace kiln::runtime::vulkan
