#include "lib/lower/work.h"

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"

namespace kiln {
namespace {

/// How many different values a node of the kernel's body takes.
Expr countVisits(const Value& value, const Stage& kernel) {
  Expr visits = 1;
  for (size_t axis = 0; axis < kernel.rank(); ++axis) {
    if (mentions(value, kernel.axes[axis])) visits = visits * kernel.shape[axis];
  }
  return visits;
}

}  // namespace

Expr countOperations(const LoweredKernel& lowered) {
  const Stage& kernel = *lowered.stage;
  if (const auto* attention = lowered.as<Attention>()) {
    const Expr scores = countVisits(attention->score, kernel) * termCount(attention->product);
    return 2 * (scores + product(kernel.shape)) * termCount(attention->mixing.reduction);
  }
  if (const auto* contraction = lowered.as<Contraction>())
    return 2 * product(kernel.shape) * termCount(contraction->reduction);
  if (const auto* row = lowered.as<RowProducts>())
    return 2 * std::ssize(row->products) * product(kernel.shape) * termCount(row->products[0].reduction);
  Expr operations = product(kernel.shape);
  for (const Value& reduction : nodesOf(kernel.body, Opcode::Reduce))
    operations = operations + countVisits(reduction, kernel) * termCount(reduction);
  return operations;
}

Expr countTraffic(const Stage& kernel) {
  // Without a reduction, a gather or a slice reads no more of its source than it has results.
  const bool visitsAll = findReduction(kernel.body) || kernel.body->opcode == Opcode::PluginCode;
  std::map<const Stage*, int64_t> loads;
  for (const Value& load : nodesOf(kernel.body, Opcode::Load)) ++loads[load->stage];
  Expr bytes = storageBytes(kernel);
  for (const auto& [source, count] : loads) {
    const Expr visited = product(kernel.shape) * count * byteSize(source->type);
    bytes = bytes + (visitsAll ? storageBytes(*source) : min(storageBytes(*source), visited));
  }
  return bytes;
}

}  // namespace kiln
