#include "kiln/support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace kiln {

void forEachInParallel(size_t count, const std::function<void(size_t)>& task) {
  if (count == 1) {
    task(0);
    return;
  }
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        task(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;  // every lower task has been taken already
      }
    }
  };
  // With the default policy, a helper for which the system has no thread is deferred and finds nothing to do.
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(std::thread::hardware_concurrency(), count); ++i)
    helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace kiln
