#include "kiln/support/parallel.h"

#include <stdexcept>
#include <string>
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
