#include "kiln/bundle/memory_plan.h"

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
