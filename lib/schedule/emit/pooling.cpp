#include "lib/schedule/emit/pooling.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/lower/analysis.h"

namespace kiln::codegen {
namespace {

void addPool(std::vector<const Stage*> members, Program& program, Pooled& pooled) {
  // With the widest elements first, each member is aligned.
  std::ranges::stable_sort(members, std::greater(),
                           [](const Stage* member) { return byteSize(member->type); });
  Expr bytes;
  std::vector<Expr> starts;
  std::string data;
  for (const Stage* member : members) {
    starts.push_back(floorDiv(bytes, byteSize(member->type)));
    bytes = bytes + storageBytes(*member);
    if (member->data) data += member->data->bytes().view();
  }
  const Stage& pool =
      members[0]->data ? program.constant({ElementType::Uint8, {bytes.constant()}, Buffer(std::move(data))})
                       : program.input(ElementType::Uint8, {bytes});
  for (size_t i = 0; i < members.size(); ++i) pooled.push_back({members[i], {&pool, starts[i]}});
}

}  // namespace

Pooled poolSources(const Stage& kernel, const Target& target, Program& program) {
  if (target.access == BufferAccess::Addresses) return {};
  const BindingLimits& limits = target.bindings;
  std::vector<const Stage*> sources = sourcesOf(kernel.body);
  int64_t excess = bindingsFor(kernel, limits) - limits.mostBuffers;
  for (const Stage* source : sources) excess += bindingsFor(*source, limits);
  if (excess <= 0) return {};

  program.setLabel(kernel.label);
  std::ranges::stable_sort(sources, {}, [](const Stage* source) { return estimate(storageBytes(*source)); });
  Pooled pooled;
  for (const bool isConstant : {true, false}) {
    std::vector<const Stage*> members;
    for (const Stage* source : sources) {
      if (source->data.has_value() == isConstant && std::ssize(members) <= excess) members.push_back(source);
    }
    if (members.size() < 2) continue;
    addPool(members, program, pooled);
    for (const Stage* member : members) excess -= bindingsFor(*member, limits);
    excess += bindingsFor(*pooled.back().second.pool, limits);
  }
  return pooled;
}

}  // namespace kiln::codegen
