#include "lib/report/record.h"

#include <algorithm>

namespace kiln {

OperatorCounts countOperators(const Ir& ir) {
  OperatorCounts counts;
  for (const Graph* graph : ir.getAllGraphs()) {
    for (const Op* op : graph->ops()) ++counts[op->type()];
  }
  return counts;
}

int64_t totalOf(const OperatorCounts& counts) {
  int64_t total = 0;
  for (const auto& [type, count] : counts) total += count;
  return total;
}

std::string describeChange(OperatorCounts before, OperatorCounts after) {
  std::string text =
      concat(totalOf(before), " operators imported, ", totalOf(after), " after the transforms");
  for (const auto& [type, count] : after) before.emplace(type, 0);
  for (const auto& [type, count] : before) {
    const size_t width = concat(type, ' ', count).size();
    if (count != after[type])
      text += concat("\n  ", type, std::string(std::max<size_t>(width, 28) - width + 1, ' '), count, " -> ",
                     after[type]);
  }
  return text;
}

bool ModelRecord::passesChecks() const { return std::ranges::all_of(checks, &OutputCheck::passes); }

}  // namespace kiln
