#include "kiln/lower/merging.h"

#include <algorithm>
#include <utility>

#include "kiln/kernel/traversal.h"
#include "kiln/lower/analysis.h"

namespace kiln {

int64_t BindingLimits::bindingsFor(const Stage& stage) const {
  const Expr bytes = storageBytes(stage);
  return bytes.isConstant() ? std::max<int64_t>(ceilDiv(bytes, largestRange).constant(), 1) : 1;
}

bool fitsInKernel(const Stage& kernel, const Value& body, const BindingLimits& limits) {
  // This also bounds the depth of recursion over values.
  constexpr size_t mostNodes = 400;
  int64_t bindings = limits.bindingsFor(kernel);
  bool hasPool = false;
  for (const Stage* source : sourcesOf(body)) {
    const bool isPooled = limits.poolsConstants && source->data && limits.bindingsFor(*source) == 1;
    if (!isPooled || !std::exchange(hasPool, true)) bindings += limits.bindingsFor(*source);
  }
  return bindings <= limits.mostBuffers && nodesOf(body).size() <= mostNodes;
}

Value inlined(const Stage& stage, const Value& body) {
  std::map<Indices, Value> copies;
  return rewrite(body, [&](const Value& node) {
    if (node->stage != &stage) return node;
    Value& copy = copies[node->indices];
    if (!copy) copy = bodyAt(stage, node->indices);
    return copy;
  });
}

std::optional<Indices> onlyPosition(const Value& value, const Stage& stage) {
  std::optional<Indices> position;
  for (const Value& load : nodesOf(value, Opcode::Load)) {
    if (load->stage != &stage) continue;
    if (position && *position != load->indices) return std::nullopt;
    position = load->indices;
  }
  return position;
}

Readers::Readers(const std::vector<Stage*>& kernels) {
  for (Stage* kernel : kernels) add(*kernel, kernel->body);
}

void Readers::add(Stage& kernel, const Value& value) {
  for (const Stage* source : sourcesOf(value)) {
    if (!source->body || source->isPinned) continue;
    std::vector<Stage*>& readers = readers_[source];
    if (std::ranges::find(readers, &kernel) == readers.end()) readers.push_back(&kernel);
  }
}

Stage* Readers::only(const Stage& stage) const {
  const auto found = readers_.find(&stage);
  if (found == readers_.end() || found->second.size() != 1) return nullptr;
  return found->second[0]->segment == stage.segment ? found->second[0] : nullptr;
}

void Readers::merge(const Stage& stage, Stage& kernel) {
  for (const Stage* source : sourcesOf(stage.body)) std::erase(readers_[source], &stage);
  add(kernel, stage.body);
  merged_.insert(&stage);
}

void Readers::removeMerged(std::vector<Stage*>& kernels) const {
  std::erase_if(kernels, [&](const Stage* kernel) { return merged_.contains(kernel); });
}

}  // namespace kiln
