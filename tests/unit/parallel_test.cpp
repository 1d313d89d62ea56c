#include "kiln/support/parallel.h"

#include <atomic>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

using namespace kiln;

TEST_CASE("each parallel task runs once") {
  for (const size_t count : {0, 1, 1000}) {
    std::vector<int> runs(count);
    forEachInParallel(count, [&](size_t task) { ++runs[task]; });
    CHECK(runs == std::vector<int>(count, 1));
  }
}

TEST_CASE("of parallel tasks that fail, the first is reported") {
  const auto task = [](size_t number) {
    if (number >= 17) throw std::runtime_error(std::to_string(number));
  };
  for (int attempt = 0; attempt < 50; ++attempt) CHECK_THROWS_WITH(forEachInParallel(100, task), "17");
}

TEST_CASE("a queue can be used again, and may be dropped with tasks in it") {
  std::atomic<int> running = 0;
  std::atomic<int> done = 0;
  const auto task = [&] {
    ++running;
    std::this_thread::yield();
    ++done;
    --running;
  };
  {
    TaskQueue queue;
    for (int round = 1; round <= 3; ++round) {
      for (int i = 0; i < 100; ++i) queue.add(task);
      queue.finish();
      CHECK(done == 100 * round);
    }
    for (int i = 0; i < 100; ++i) queue.add(task);
  }
  CHECK(running == 0);
}
