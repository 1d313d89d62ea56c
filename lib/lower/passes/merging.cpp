#include "lib/lower/passes/merging.h"

#include <algorithm>
#include <utility>

#include "kiln/kernel/traversal.h"
#include "lib/expr/named_sizes.h"
#include "lib/lower/analysis.h"

namespace kiln {
namespace {

/// Each reshape between two transposes doubles the work of finding an element.
bool hasShortIndices(const std::vector<Value>& nodes) {
  constexpr int64_t mostOperations = 256;
  return std::ranges::all_of(nodes, [](const Value& node) {
    return std::ranges::all_of(node->indices,
                               [](const Expr& index) { return weightOf(index) <= mostOperations; });
  });
}

/// How many sizes the kernel must be handed, if it works out all the others itself.
int64_t countHostSizes(const Stage& kernel, const std::vector<Value>& nodes) {
  std::set<uint64_t> sizes;
  const auto collect = [&](const std::vector<Expr>& list) {
    for (const Expr& expr : list) collectHostSizes(expr, sizes);
  };
  collect(kernel.shape);
  for (const Value& node : nodes) {
    collect(node->indices);
    if (node->stage) collect(node->stage->shape);
  }
  return std::ssize(sizes);
}

}  // namespace

int64_t bindingsFor(const Stage& stage, const BindingLimits& limits) {
  const Expr bytes = storageBytes(stage);
  return bytes.isConstant() ? std::max<int64_t>(ceilDiv(bytes, limits.largestRange).constant(), 1) : 1;
}

bool fitsInKernel(const Stage& kernel, const Value& body, const BindingLimits& limits) {
  // This also bounds the depth of recursion over values.
  constexpr size_t mostNodes = 400;
  int64_t bindings = bindingsFor(kernel, limits);
  bool hasPool = false;
  for (const Stage* source : sourcesOf(body)) {
    const bool isPooled = limits.poolsConstants && source->data && bindingsFor(*source, limits) == 1;
    if (!isPooled || !std::exchange(hasPool, true)) bindings += bindingsFor(*source, limits);
  }
  if (bindings > limits.mostBuffers) return false;
  const std::vector<Value> nodes = nodesOf(body);
  return nodes.size() <= mostNodes && hasShortIndices(nodes) &&
         countHostSizes(kernel, nodes) <= mostKernelSizes;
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

Stage& tabulated(const Value& value, const Indices& variables, Program& program) {
  return program.compute(value.type(), extentsOf(variables), [&](const Indices& at) {
    Bindings bindings;
    bindIndices(bindings, variables, at);
    return substitute(value, bindings);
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
