#include "kiln/bundle/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "kiln/support/error.h"

namespace kiln {
namespace {

/// Half-open, in steps or in bytes.
struct Span {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;

  void cover(int64_t point) { *this = {std::min(first, point), std::max(last, point + 1)}; }
  bool meets(const Span& other) const { return first < other.last && other.first < last; }
};

std::vector<Span> findLifetimes(const Plan& plan) {
  std::vector<Span> lifetimes(plan.tensorBytes.size());
  for (const Port& input : plan.inputs) lifetimes[input.tensor].cover(-1);
  for (const Port& output : plan.outputs) lifetimes[output.tensor].cover(std::ssize(plan.steps));
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    for (const auto* ranges : {&plan.steps[step].reads, &plan.steps[step].writes}) {
      for (const BufferRange& range : *ranges) {
        if (!range.isWeight) lifetimes[range.index].cover(step);
      }
    }
  }
  // What enters or leaves a loop must last through all its iterations. An inner loop's jump comes first.
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    const Span loop{plan.steps[step].target, step + 1};
    if (plan.steps[step].kind != Step::Kind::Jump || loop.first > step) continue;
    for (Span& life : lifetimes) {
      if (!life.meets(loop) || (life.first >= loop.first && life.last <= loop.last)) continue;
      life.cover(loop.first);
      life.cover(loop.last);
    }
  }
  return lifetimes;
}

Span placeOf(const MemoryPlan& memory, int64_t tensor) {
  return {memory.offsets[tensor], memory.offsets[tensor] + paddedSize(memory.bytes[tensor])};
}

/// Largest first, each in the lowest gap that is free for its whole life.
void placeTensors(const std::vector<Span>& lifetimes, MemoryPlan& memory) {
  std::vector<int64_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t tensor) { return memory.bytes[tensor]; });
  std::erase_if(order, [&](int64_t tensor) { return memory.offsets[tensor] == MemoryPlan::outside; });
  std::vector<int64_t> placed;  // by offset
  for (const int64_t tensor : order) {
    const int64_t size = paddedSize(memory.bytes[tensor]);
    int64_t offset = 0;
    for (const int64_t other : placed) {
      if (!lifetimes[tensor].meets(lifetimes[other])) continue;
      if (offset + size <= memory.offsets[other]) break;
      offset = std::max(offset, placeOf(memory, other).last);
    }
    memory.offsets[tensor] = offset;
    memory.arenaBytes = std::max(memory.arenaBytes, offset + size);
    const auto offsetOf = [&](int64_t other) { return memory.offsets[other]; };
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offsetOf), tensor);
  }
}

}  // namespace

int64_t paddedSize(int64_t bytes) {
  return (bytes + readSlack + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes) {
  constexpr int64_t largestTensor = int64_t{1} << 40;  // keeps every sum of sizes far from overflow
  MemoryPlan memory;
  const std::vector<Span> lifetimes = findLifetimes(plan);
  for (int64_t tensor = 0; tensor < std::ssize(lifetimes); ++tensor) {
    const bool isState = std::ranges::count(plan.states, tensor, &State::tensor) > 0;
    const bool isOutside = isState || mentionsLateSize(plan.tensorBytes[tensor]);
    // A tensor of a branch that these sizes do not take may have a size that makes no sense.
    const int64_t bytes = isOutside ? 0 : std::max<int64_t>(evaluate(plan.tensorBytes[tensor], sizes), 0);
    if (bytes > largestTensor) throw InputError("a tensor would take ", bytes, " bytes");
    memory.bytes.push_back(bytes);
    memory.offsets.push_back(isOutside ? MemoryPlan::outside : 0);
    if (isOutside && !isState && lifetimes[tensor].first < lifetimes[tensor].last)
      memory.lastUses.emplace(lifetimes[tensor].last - 1, tensor);
  }
  placeTensors(lifetimes, memory);
  return memory;
}

}  // namespace kiln
