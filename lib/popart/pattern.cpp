#include "kiln/ir/pattern.h"

#include <algorithm>

#include <popart/patterns/patterns.hpp>

#include "lib/popart/handle_table.h"

namespace popart {

Op* PreAliasPattern::makeReplacementOpInIr(const OperatorIdentifier& identifier, Op* old,
                                           const std::string& name) {
  std::unique_ptr<Op> op = detail::makeOp(identifier, {old->getGraph(), name.empty() ? old->name() : name});
  Op* made = op.get();
  old->getGraph().moveIntoGraph(std::move(op));
  return made;
}

void detail::registerPattern(const std::string& name, PreAliasPattern* pattern, bool enabled,
                             int abiVersion) {
  if (!kiln::checkAbiVersion(abiVersion)) return;
  const auto rewrite = [owned = std::shared_ptr<PreAliasPattern>(pattern)](kiln::Match& match) {
    Workspace workspace(match.graph().getIr());
    Op* op = workspace.tableOf(match.graph()).handle(match.root());
    if (!owned->matches(op) || std::ranges::any_of(owned->touches(op), &Tensor::isGraphOutput)) return false;
    owned->apply(op);
    return workspace.commit();
  };
  kiln::registerPattern({name, {}, rewrite, enabled});
}

}  // namespace popart
