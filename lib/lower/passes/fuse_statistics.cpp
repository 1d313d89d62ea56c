// Norms and softmax reduce each row once or twice, and then use the results all along it. No operator is
// named here, so one that a model spells out in its own way becomes one kernel too.
#include <algorithm>
#include <ranges>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"
#include "lib/lower/passes/merging.h"
#include "lib/lower/passes/passes.h"

namespace kiln {
namespace {

/// One workgroup walks the whole row, so the row must fill it, be read in order, and stay in the cache.
bool isWorthMerging(const Stage& statistic, const Value& reduction, double mostScattered) {
  constexpr double longestRow = 32768;
  const double length = estimate(termCount(reduction));
  if (length < shortestSharedRow || length > longestRow) return false;
  return length * estimate(product(statistic.shape)) <= mostScattered ||
         std::ranges::any_of(reduction->indices,
                             [&](const Expr& step) { return readsAlong(reduction, step); });
}

/// Whether the kernel would compute each of the statistic's elements once.
bool hasOneRowForEach(const Stage& kernel, const Statistics& statistics, const Stage& statistic) {
  Expr rows = 1;
  for (const size_t axis : statistics.acrossRows) rows = rows * kernel.shape[axis];
  return rows == product(statistic.shape);
}

}  // namespace

void fuseStatistics(LoweredModel& model, const BindingLimits& limits, double mostScattered) {
  Readers readers(model.stored);
  for (const Stage* statistic : model.stored | std::views::reverse) {
    Stage* kernel = readers.only(*statistic);
    const Value reduction = findReduction(statistic->body);
    if (!kernel || !reduction || reduction->isContraction ||
        !isWorthMerging(*statistic, reduction, mostScattered) || !onlyPosition(kernel->body, *statistic)) {
      continue;
    }
    Stage merged = *kernel;
    merged.body = inlined(*statistic, kernel->body);
    const auto statistics = findStatistics(merged);
    constexpr size_t mostReductions = 8;  // each takes shared memory
    if (!statistics || statistics->reductions.size() > mostReductions ||
        !hasOneRowForEach(merged, *statistics, *statistic) || !fitsInKernel(merged, merged.body, limits)) {
      continue;
    }
    kernel->body = merged.body;
    kernel->label = statistic->label;
    readers.merge(*statistic, *kernel);
  }
  readers.removeMerged(model.stored);
}

}  // namespace kiln
