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

/// Inputs arrive at the time 0, and each step has one of its own.
int64_t timeOf(int64_t step) { return step + 1; }
int64_t durationOf(const Plan& plan) { return timeOf(std::ssize(plan.steps)) + 1; }

struct Tenant {
  int64_t tensor;
  Span life;
  int64_t bytes;
  int64_t size = paddedSize(bytes);
  int64_t offset = 0;
  size_t turn = 0;
};

/// The most that `amount` adds up to over the tensors that are live together.
int64_t findPeak(const std::vector<Tenant>& tenants, int64_t duration, int64_t Tenant::* amount) {
  std::vector<int64_t> changes(duration + 1);
  for (const Tenant& tenant : tenants) {
    if (tenant.life.isEmpty()) continue;
    changes[tenant.life.first] += tenant.*amount;
    changes[tenant.life.last] -= tenant.*amount;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

/// Puts each in turn in the lowest gap that is free for its whole life. Returns the size of the arena.
int64_t placeInOrder(std::vector<Tenant>& tenants, int64_t duration) {
  Occupancy occupancy(duration);
  int64_t arenaBytes = 0;
  for (Tenant& tenant : tenants) {
    tenant.offset = occupancy.take(tenant.life, tenant.size);
    arenaBytes = std::max(arenaBytes, tenant.offset + tenant.size);
  }
  return arenaBytes;
}

/// The largest go first. That seldom leaves much over the peak, and where it does, the tensors that stick out
/// go earlier in another attempt. How much earlier is left to a seeded chance, as fixed rules go in circles.
void placeTensors(std::vector<Tenant> tenants, int64_t duration, int64_t negligibleBytes,
                  MemoryPlan& memory) {
  constexpr int mostAttempts = 48;
  const int64_t peak = findPeak(tenants, duration, &Tenant::size);
  const int64_t goal = peak + std::max(peak / 10, negligibleBytes);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a plan must be repeatable
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::size);
  for (int attempt = 0; attempt < mostAttempts; ++attempt) {
    const int64_t arenaBytes = placeInOrder(tenants, duration);
    if (attempt == 0 || arenaBytes < memory.arenaBytes) {
      memory.arenaBytes = arenaBytes;
      for (const Tenant& tenant : tenants) memory.offsets[tenant.tensor] = tenant.offset;
    }
    if (arenaBytes <= goal) return;
    for (size_t turn = 0; turn < tenants.size(); ++turn) {
      Tenant& tenant = tenants[turn];
      tenant.turn = tenant.offset + tenant.size > goal ? random() % (turn + 1) : turn + 1;
    }
    std::ranges::stable_sort(tenants, {}, &Tenant::turn);
  }
}

}  // namespace

std::vector<Span> findLifetimes(const Plan& plan) {
  std::vector<Span> lifetimes(plan.tensorBytes.size());
  for (const Port& input : plan.inputs) lifetimes[input.tensor].cover(0);
  for (const Port& output : plan.outputs) lifetimes[output.tensor].cover(durationOf(plan) - 1);
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step)
    forEachTensor(plan.steps[step], [&](int64_t tensor) { lifetimes[tensor].cover(timeOf(step)); });
  // What enters or leaves a loop must last through all its iterations. An inner loop's jump comes first.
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

MemoryPlan planMemory(const Plan& plan, const SizeValues& sizes) {
  constexpr int64_t largestTensor = int64_t{1} << 40;  // keeps every sum of sizes far from overflow
  MemoryPlan memory;
  const std::vector<Span> lifetimes = findLifetimes(plan);
  std::vector<bool> isState(lifetimes.size());
  for (const State& state : plan.states) isState[state.tensor] = true;
  std::vector<Tenant> tenants;
  NamedValues known;
  for (int64_t tensor = 0; tensor < std::ssize(lifetimes); ++tensor) {
    const bool isOutside = isState[tensor] || mentionsLateSize(plan.tensorBytes[tensor]);
    // A tensor of a branch that these sizes do not take may have a size that makes no sense.
    const int64_t bytes =
        isOutside ? 0 : std::max<int64_t>(evaluate(plan.tensorBytes[tensor], sizes, known), 0);
    if (bytes > largestTensor) throw InputError("a tensor would take ", bytes, " bytes");
    memory.bytes.push_back(bytes);
    memory.offsets.push_back(isOutside ? MemoryPlan::outside : 0);
    const Span life = lifetimes[tensor];
    if (!isOutside) tenants.push_back({tensor, life, bytes});
    if (isOutside && !isState[tensor] && !life.isEmpty())
      memory.lastUses.emplace(life.last - 1 - timeOf(0), tensor);
  }
  memory.liveBytes = findPeak(tenants, durationOf(plan), &Tenant::bytes);
  // A decoder's sizes change with each token, and its few bytes are not worth a search every time.
  const int64_t negligibleBytes = plan.states.empty() ? 0 : 256 << 10;
  placeTensors(std::move(tenants), durationOf(plan), negligibleBytes, memory);
  return memory;
}

}  // namespace kiln
