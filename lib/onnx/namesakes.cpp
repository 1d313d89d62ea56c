#include "lib/onnx/namesakes.h"

#include <algorithm>
#include <set>

#include "lib/expr/size_names.h"

namespace kiln {
namespace {

bool isAttention(const Op* op) {
  return op->type() == "Attention" || (op->type() == "Softmax" && op->output()->rank() > 2);
}

/// Whether a requirement is met. An overflow breaks it.
bool holds(const Requirement& requirement, const SizeValues& sizes) {
  try {
    return evaluate(requirement.nonNegative, sizes) >= 0;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Expr Namesakes::sizeFor(const std::string& hint) {
  const std::string name = namesake(hint, areShared_ ? 1 : ++counts_[hint]);
  return Expr::size(leaders_.emplace(name, name).first->second);
}

bool Namesakes::areApart() const {
  return std::ranges::any_of(counts_, [](const auto& entry) { return entry.second > 1; });
}

// Requirements are probed with numbers. The probe only decides what is worth joining: whatever stays apart is
// still checked at run time.
bool Namesakes::joinThoseTiedBy(const Op& op, bool joinsBroadcasts) {
  constexpr int64_t usual = 48;
  SizeValues sizes;
  std::map<std::string, std::set<std::string>> groupsByHint;
  for (const Requirement& requirement : op.requirements()) {
    forEachVariable(requirement.nonNegative, [&](const Atom& size) {
      sizes[size.name] = usual;
      if (leaders_.contains(size.name)) groupsByHint[hintOf(size.name)].insert(leaderOf(size.name));
    });
  }
  const auto breaksWith = [&](const std::string& leader, int64_t value) {
    SizeValues changed = sizes;
    for (auto& [name, size] : changed) {
      if (leaders_.contains(name) && leaderOf(name) == leader) size = value;
    }
    return std::ranges::any_of(op.requirements(), [&](const Requirement& requirement) {
      return !holds(requirement, changed) && holds(requirement, sizes);
    });
  };
  bool hasJoined = false;
  for (auto& [hint, groups] : groupsByHint) {
    if (groups.size() < 2) continue;
    std::erase_if(groups, [&](const std::string& leader) {
      return !breaksWith(leader, usual - 1) || !breaksWith(leader, usual + 1) ||
             (!joinsBroadcasts && !breaksWith(leader, 1));
    });
    for (auto& [name, leader] : leaders_) {
      if (groups.contains(leader)) leader = *groups.begin();
    }
    hasJoined = hasJoined || groups.size() > 1;
  }
  return hasJoined;
}

// Attention is fused only if its mask provably has the batch and the length of its scores. So a model that
// has any takes the hint wherever two such axes meet, even where one of them could be 1, or in a branch that
// might not run.
bool Namesakes::join(const Ir& ir) {
  const auto graphs = ir.getAllGraphs();
  const bool hasAttention = std::ranges::any_of(
      graphs, [](const Graph* graph) { return std::ranges::any_of(graph->ops(), isAttention); });
  bool hasJoined = false;
  for (const Graph* graph : graphs) {
    if (!hasAttention && graph != &ir.getMainGraph()) continue;
    for (const Op* op : graph->ops()) hasJoined = joinThoseTiedBy(*op, hasAttention) || hasJoined;
  }
  counts_.clear();
  return hasJoined;
}

}  // namespace kiln
