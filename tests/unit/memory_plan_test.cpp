#include "lib/plan/memory_plan.h"

#include <random>

#include <doctest/doctest.h>

using namespace kiln;

namespace {

/// Tensor 0 is the input and the last is the output. Step i reads `sources[i]` and writes tensor i + 1.
Plan makePlan(const std::vector<std::vector<int64_t>>& sources) {
  Plan plan;
  plan.tensorBytes.assign(sources.size() + 1, Expr::size("n"));
  plan.inputs.push_back({"x", ElementType::Uint8, {Expr::size("n")}, 0});
  plan.outputs.push_back({"y", ElementType::Uint8, {Expr::size("n")}, std::ssize(sources)});
  for (const auto& reads : sources) {
    Step& step = plan.steps.emplace_back();
    for (const int64_t tensor : reads) step.reads.push_back({false, tensor, 0, Expr::size("n")});
    step.writes.push_back({false, std::ssize(plan.steps), 0, Expr::size("n")});
  }
  return plan;
}

}  // namespace

TEST_CASE("a chain takes the room of two tensors") {
  const MemoryPlan memory = planMemory(makePlan({{0}, {1}, {2}, {3}, {4}}), {{"n", 1000}});
  CHECK(memory.arenaBytes == 2 * paddedSize(1000));
}

TEST_CASE("tensors that are live together do not overlap, even when they are empty") {
  const MemoryPlan memory = planMemory(makePlan({{0}, {0}, {1, 2}}), {{"n", 0}});
  CHECK(memory.offsets[1] != memory.offsets[2]);
}

TEST_CASE("what a loop reads from before it lasts through every iteration") {
  Plan plan = makePlan({{0}, {1}, {2}, {3}});
  plan.steps.push_back({.kind = Step::Kind::Jump, .sizes = {1}, .target = 1});
  const MemoryPlan memory = planMemory(plan, {{"n", 1000}});
  for (const int64_t other : {2, 3, 4}) CHECK(memory.offsets[1] != memory.offsets[other]);
}

TEST_CASE("tensors of many sizes and lifetimes never overlap, and take little more than their peak") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    constexpr int64_t count = 300;
    std::vector<std::vector<int64_t>> sources;
    std::vector<int64_t> lastUses(count + 1, count);
    for (int64_t step = 0; step < count; ++step) {
      sources.push_back({step, std::max<int64_t>(step - static_cast<int64_t>(random() % 12), 0)});
      for (const int64_t tensor : sources.back()) lastUses[tensor] = step;
    }
    Plan plan = makePlan(sources);
    for (Expr& bytes : plan.tensorBytes) bytes = static_cast<int64_t>(random() % 100'000);
    const MemoryPlan memory = planMemory(plan, {});

    int64_t peak = 0;
    int64_t faults = 0;
    for (int64_t step = 0; step < count; ++step) {
      std::multimap<int64_t, int64_t> sizesByOffset;
      for (int64_t tensor = 0; tensor <= step + 1; ++tensor) {
        if (lastUses[tensor] >= step) sizesByOffset.emplace(memory.offsets[tensor], memory.bytes[tensor]);
      }
      int64_t end = 0;
      int64_t live = 0;
      for (const auto& [offset, size] : sizesByOffset) {
        faults += offset < end || offset + paddedSize(size) > memory.arenaBytes ? 1 : 0;
        end = offset + paddedSize(size);
        live += size;
      }
      peak = std::max(peak, live);
    }
    CHECK(faults == 0);
    CHECK(memory.liveBytes == peak);
    CHECK(memory.arenaBytes <= peak + peak / 5);
  }
}

TEST_CASE("residual blocks with large temporaries, where the largest must not simply go first") {
  std::vector<std::vector<int64_t>> sources;
  for (int64_t step = 0; step < 24; ++step)
    sources.push_back(step % 6 == 5 ? std::vector{step, step - 5} : std::vector{step});
  Plan plan = makePlan(sources);
  for (size_t tensor = 0; tensor < plan.tensorBytes.size(); ++tensor)
    plan.tensorBytes[tensor] = tensor % 3 == 0 ? 400'000 : 900'000;
  const MemoryPlan memory = planMemory(plan, {});
  CHECK(memory.liveBytes == 2'200'000);
  CHECK(memory.arenaBytes < 2'420'000);
}
