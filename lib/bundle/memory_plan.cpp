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
  memory.offsets.assign(order.size(), 0);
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

void placeBarriers(const Plan& plan, MemoryPlan& memory) {
  std::vector<Span> read;
  std::vector<Span> written;
  const auto touches = [&](const std::vector<BufferRange>& ranges, const std::vector<Span>& pending) {
    return std::ranges::any_of(ranges, [&](const BufferRange& range) {
      return !range.isWeight && std::ranges::any_of(pending, [&](const Span& span) {
        return span.meets(placeOf(memory, range.index));
      });
    });
  };
  const auto remember = [&](const std::vector<BufferRange>& ranges, std::vector<Span>& pending) {
    for (const BufferRange& range : ranges) {
      if (!range.isWeight) pending.push_back(placeOf(memory, range.index));
    }
  };
  for (const Dispatch& step : plan.steps) {
    const bool hazard =
        touches(step.reads, written) || touches(step.writes, written) || touches(step.writes, read);
    memory.barrierBefore.push_back(hazard);
    if (hazard) {
      read.clear();
      written.clear();
    }
    remember(step.reads, read);
    remember(step.writes, written);
  }
}

}  // namespace

int64_t paddedSize(int64_t bytes) {
  return (bytes + readSlack + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes) {
  constexpr int64_t largestTensor = int64_t{1} << 40;  // keeps every sum of sizes far from overflow
  MemoryPlan memory;
  memory.bytes = evaluate(plan.tensorBytes, sizes);
  for (const int64_t bytes : memory.bytes) {
    if (bytes < 0 || bytes > largestTensor) throw InputError("a tensor would take ", bytes, " bytes");
  }
  placeTensors(findLifetimes(plan), memory);
  placeBarriers(plan, memory);
  return memory;
}

}  // namespace kiln
