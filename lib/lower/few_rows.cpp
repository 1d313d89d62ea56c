#include "lib/lower/few_rows.h"

#include <algorithm>
#include <ranges>

#include "kiln/kernel/traversal.h"
#include "lib/lower/passes/merging.h"

namespace kiln {
namespace {

using Parts = std::vector<const Stage*>;

/// Gives all the matmuls one variable, so that they share a loop and the loads of their left operand.
Value withOneInnerVariable(const Value& body) {
  Indices inner;
  return rewrite(body, [&](const Value& node) {
    if (!node->isContraction) return node;
    if (inner.empty()) inner = node->indices;
    if (inner == node->indices || extentsOf(inner) != extentsOf(node->indices)) return node;
    Bindings bindings;
    bindIndices(bindings, node->indices, inner);
    const Value term = substitute(node->operands[0], bindings);
    return contract(inner, term->operands[0], term->operands[1]);
  });
}

Value bodyWith(const Stage& kernel, const Parts& parts) {
  Value body = kernel.body;
  for (const Stage* part : parts) {
    body = inlined(*part, body);
    if (findContraction(*part)) body = withOneInnerVariable(body);
  }
  return body;
}

bool isLayer(const LoweredKernel& kernel) {
  const auto* matmul = kernel.as<Contraction>();
  return matmul && !matmul->columnAxes.empty() && matmul->reduction->indices.size() == 1 &&
         matmul->reduction.type() == ElementType::Float32 && isCompileTimeConstant(matmul->right);
}

bool isElementwise(const LoweredKernel& kernel) { return kernel.as<Map>() && !kernel.reduction; }

class Finder {
 public:
  Finder(const LoweredModel& model, const Target& target)
      : controls_(model.program.controls()), fewRows_(target.fewRows), limits_(target.bindings) {
    limits_.poolsConstants = false;  // A pool would be a second copy of the weights.
    for (const LoweredKernel& kernel : model.kernels) {
      for (const Stage* source : sourcesOf(kernel.stage->body)) readers_[source].push_back(&kernel);
      if (kernel.as<Scatter>() && kernel.stage->storage) overwritten_.insert(&ownerOf(*kernel.stage));
    }
    for (const LoweredKernel& kernel : model.kernels | std::views::reverse) {
      if (!kernel.stage->isPinned && !kernel.stage->storage && !forms.contains(kernel.stage)) visit(kernel);
    }
  }

  std::map<const Stage*, FewRowsForm> forms;

 private:
  /// Makes the kernel a part of all that read it, or of none.
  void visit(const LoweredKernel& part) {
    const std::vector<const LoweredKernel*>& readers = readers_[part.stage];
    const bool isNorm = part.as<Statistics>() != nullptr;
    if (readers.empty() || (!isNorm && (readers.size() > 1 || forms.contains(readers[0]->stage)))) return;
    std::map<const Stage*, FewRowsForm> changed;
    for (const LoweredKernel* reader : readers) {
      const LoweredKernel& host = *(hosts_.contains(reader) ? hosts_.at(reader) : reader);
      const auto old = forms.find(host.stage);
      if (old != forms.end() && old->second.parts.empty()) return;
      Parts parts = old == forms.end() ? Parts() : old->second.parts;
      parts.push_back(part.stage);
      const Expr isUsed = conditionFor(part, host, parts);
      if (isUsed == 0 || !canWait(*part.stage, *host.stage)) return;
      if (!changed.empty() && changed.begin()->second.isUsed != isUsed) return;
      changed[host.stage] = {isUsed, parts};
    }
    forms[part.stage] = {changed.begin()->second.isUsed, {}};
    for (const auto& [host, form] : changed) forms[host] = form;
    if (isLayer(part)) hosts_[&part] = readers[0];
  }

  /// It is 1 in the runs in which `host` should compute its `parts`, of which `part` is the newest.
  Expr conditionFor(const LoweredKernel& part, const LoweredKernel& host, const Parts& parts) const {
    const auto* attention = host.as<Attention>();
    if (attention ? !isElementwise(part) || !isOnlyQuery(*part.stage, host)
                  : !(isLayer(part) || part.as<Statistics>()) || !(isLayer(host) || isElementwise(host)))
      return 0;
    Stage merged = *host.stage;
    merged.body = bodyWith(merged, parts);
    if (!fitsInKernel(merged, merged.body, limits_)) return 0;
    if (attention) return findAttention(merged) ? hasFewRows(merged, attention->mixing) : 0;

    const auto row = findRowProducts(merged);
    if (!row || row->products.size() > 2 || row->products[0].columnAxes.empty()) return 0;
    const Expr isFew = hasFewRows(merged, row->products[0]);
    if (isLayer(part)) {
      const int64_t visits = std::ssize(row->products) - (isLayer(host) ? 1 : 0);
      return visits * product(merged.shape) == product(part.stage->shape) ? isFew : 0;
    }
    // Each workgroup repeats the norm, which in a large layer takes longer than a dispatch.
    constexpr double mostWeights = 1 << 24;
    constexpr size_t mostStatistics = 4;
    const double depth = estimate(termCount(row->products[0].reduction));
    double weights = depth;
    for (const size_t axis : row->products[0].columnAxes) weights *= estimate(merged.shape[axis]);
    const auto isShort = [&](const Value& statistic) { return estimate(termCount(statistic)) <= depth; };
    const bool isCheap = weights <= mostWeights && row->statistics.size() <= mostStatistics &&
                         std::ranges::all_of(row->statistics, isShort);
    return isCheap ? isFew : 0;
  }

  Expr hasFewRows(const Stage& kernel, const Contraction& matmul) const {
    Expr rows = 1;
    for (const size_t axis : matmul.rowAxes) rows = rows * kernel.shape[axis];
    return clamp(fewRows_ + 1 - rows, 0, 1);
  }

  static bool isOnlyQuery(const Stage& part, const LoweredKernel& host) {
    return onlyPosition(host.stage->body, part) &&
           std::ranges::count(sourcesOf(host.as<Attention>()->query), &part) > 0;
  }

  /// Whether all that `part` loads is unchanged when `host` runs.
  bool canWait(const Stage& part, const Stage& host) const {
    std::set<const Stage*> written;
    for (size_t segment = part.segment; segment < host.segment; ++segment) {
      if (controls_[segment].kind != Control::Kind::Copy) return false;
      written.insert(&ownerOf(*controls_[segment].destination));
    }
    written.insert(&ownerOf(host));
    return std::ranges::none_of(sourcesOf(part.body), [&](const Stage* source) {
      return written.contains(&ownerOf(*source)) || overwritten_.contains(&ownerOf(*source));
    });
  }

  const std::deque<Control>& controls_;
  int64_t fewRows_;
  BindingLimits limits_;
  std::unordered_map<const Stage*, std::vector<const LoweredKernel*>> readers_;
  std::unordered_map<const LoweredKernel*, const LoweredKernel*> hosts_;  ///< of the matmuls that are parts
  std::set<const Stage*> overwritten_;                                    ///< by a scatter in place
};

}  // namespace

std::map<const Stage*, FewRowsForm> findFewRowsForms(const LoweredModel& model, const Target& target) {
  if (target.isSimd() || model.states.empty()) return {};
  return Finder(model, target).forms;
}

Stage& fuseParts(const Stage& kernel, const Parts& parts, Program& program) {
  program.setLabel(kernel.label);
  Stage& fused = program.input(kernel.type, kernel.shape);
  const size_t id = fused.id;
  fused = kernel;
  fused.id = id;
  fused.storage = &kernel;
  fused.body = bodyWith(kernel, parts);
  return fused;
}

}  // namespace kiln
