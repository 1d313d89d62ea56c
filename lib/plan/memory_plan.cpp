#include "lib/plan/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "kiln/support/error.h"

namespace kiln {
namespace {

template <typename Visit>
void forEachTensor(const Step& step, const Visit& visit) {
  for (const auto* ranges : {&step.reads, &step.writes}) {
    for (const BufferRange& range : *ranges) {
      if (!range.isWeight) visit(range.index);
    }
  }
}

/// Inputs arrive at time 0, and the steps run at times 1, 2 and so on.
int64_t timeOf(int64_t step) { return step + 1; }
int64_t durationOf(const Plan& plan) { return timeOf(std::ssize(plan.steps)) + 1; }

struct Allocation {
  int64_t tensor;
  Span life;
  int64_t bytes;
  int64_t size = paddedSize(bytes);
  int64_t offset = 0;
  size_t order = 0;  ///< its position in the next attempt
};

/// The most that `amount` adds up to over the tensors that are live together.
int64_t findPeak(const std::vector<Allocation>& allocations, int64_t duration, int64_t Allocation::* amount) {
  std::vector<int64_t> changes(duration + 1);
  for (const Allocation& allocation : allocations) {
    if (allocation.life.isEmpty()) continue;
    changes[allocation.life.first] += allocation.*amount;
    changes[allocation.life.last] -= allocation.*amount;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

/// Gives each allocation in turn the lowest gap that is free for its lifetime. Returns the arena's size.
int64_t placeInOrder(std::vector<Allocation>& allocations, int64_t duration) {
  Occupancy occupancy(duration);
  int64_t arenaBytes = 0;
  for (Allocation& allocation : allocations) {
    allocation.offset = occupancy.take(allocation.life, allocation.size);
    arenaBytes = std::max(arenaBytes, allocation.offset + allocation.size);
  }
  return arenaBytes;
}

/// Places the tensors greedily, the largest first. If the arena comes out well over the peak, it tries again
/// with the tensors that stuck out moved earlier. They move by a seeded random amount, as fixed rules cycle.
void placeTensors(std::vector<Allocation> allocations, int64_t duration, int64_t negligibleBytes,
                  MemoryPlan& memory) {
  constexpr int mostAttempts = 48;
  const int64_t peak = findPeak(allocations, duration, &Allocation::size);
  const int64_t goal = peak + std::max(peak / 10, negligibleBytes);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a plan must be repeatable
  std::ranges::stable_sort(allocations, std::greater(), &Allocation::size);
  for (int attempt = 0; attempt < mostAttempts; ++attempt) {
    const int64_t arenaBytes = placeInOrder(allocations, duration);
    if (attempt == 0 || arenaBytes < memory.arenaBytes) {
      memory.arenaBytes = arenaBytes;
      for (const Allocation& allocation : allocations) memory.offsets[allocation.tensor] = allocation.offset;
    }
    if (arenaBytes <= goal) return;
    for (size_t turn = 0; turn < allocations.size(); ++turn) {
      Allocation& allocation = allocations[turn];
      allocation.order = allocation.offset + allocation.size > goal ? random() % (turn + 1) : turn + 1;
    }
    std::ranges::stable_sort(allocations, {}, &Allocation::order);
  }
}

}  // namespace

std::vector<Span> findLifetimes(const Plan& plan) {
  std::vector<Span> lifetimes(plan.tensorBytes.size());
  for (const Port& input : plan.inputs) lifetimes[input.tensor].cover(0);
  for (const Port& output : plan.outputs) lifetimes[output.tensor].cover(durationOf(plan) - 1);
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step)
    forEachTensor(plan.steps[step], [&](int64_t tensor) { lifetimes[tensor].cover(timeOf(step)); });
  // A tensor that enters or leaves a loop must outlive every iteration. An inner loop's jump comes first.
  for (int64_t jump = 0; jump < std::ssize(plan.steps); ++jump) {
    if (plan.steps[jump].kind != Step::Kind::Jump) continue;
    const Span loop{timeOf(plan.steps[jump].target), timeOf(jump + 1)};
    for (int64_t step = plan.steps[jump].target; step <= jump; ++step) {
      forEachTensor(plan.steps[step], [&](int64_t tensor) {
        Span& life = lifetimes[tensor];
        if (life.first >= loop.first && life.last <= loop.last) return;
        life.cover(loop.first);
        life.cover(loop.last);
      });
    }
  }
  return lifetimes;
}

int64_t paddedSize(int64_t bytes) {
  return (bytes + readSlack + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes, const SizeValues& laterSizes,
                      bool hasArena) {
  constexpr int64_t largestTensor = int64_t{1} << 40;  // keeps every sum of sizes far from overflow
  MemoryPlan memory;
  const std::vector<Span> lifetimes = findLifetimes(plan);
  std::vector<bool> isState(lifetimes.size());
  for (const State& state : plan.states) isState[state.tensor] = true;
  std::vector<Allocation> allocations;
  NamedValues known;
  NamedValues knownLater;
  const auto mostOf = [&](const Expr& bytes) {
    // A tensor of a branch that these sizes do not take may have a size that makes no sense.
    return std::max({evaluate(bytes, sizes, known),
                     laterSizes.empty() ? 0 : evaluate(bytes, laterSizes, knownLater), int64_t{0}});
  };
  for (int64_t tensor = 0; tensor < std::ssize(lifetimes); ++tensor) {
    const bool isKnown = !isState[tensor] && !mentionsLateSize(plan.tensorBytes[tensor]);
    const bool isOutside = !isKnown || !hasArena;
    const int64_t bytes = isKnown ? mostOf(plan.tensorBytes[tensor]) : 0;
    if (bytes > largestTensor) throw InputError("a tensor would take ", bytes, " bytes");
    memory.bytes.push_back(bytes);
    memory.offsets.push_back(isOutside ? MemoryPlan::outside : 0);
    const Span life = lifetimes[tensor];
    if (!isOutside) allocations.push_back({tensor, life, bytes});
    if (isOutside && !isState[tensor] && !life.isEmpty())
      memory.lastUses.emplace(life.last - 1 - timeOf(0), tensor);
  }
  memory.liveBytes = findPeak(allocations, durationOf(plan), &Allocation::bytes);
  // A decoder's sizes change with each token, and saving a few bytes is not worth retries every time.
  const int64_t negligibleBytes = plan.states.empty() ? 0 : 256 << 10;
  placeTensors(std::move(allocations), durationOf(plan), negligibleBytes, memory);
  return memory;
}

}  // namespace kiln
