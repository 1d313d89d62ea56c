// Finds later operators that would turn a small change in a tensor into a large one.
#include <unordered_set>

#include "lib/ops/properties.h"
#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

/// Returns whether `isGoal` holds for a use of the tensor, following operators that have `property`.
bool reaches(const Tensor* start, ops::Property property, bool (*isGoal)(const Op&, const Tensor*)) {
  std::unordered_set<const Op*> seen;
  for (std::vector pending{start}; !pending.empty();) {
    const Tensor* tensor = pending.back();
    pending.pop_back();
    for (const Op* user : tensor->consumers()) {
      if (isGoal(*user, tensor)) return true;
      if (hasProperty(*user, property) && seen.insert(user).second)
        pending.insert(pending.end(), user->outputs().begin(), user->outputs().end());
    }
  }
  return false;
}

}  // namespace

bool feedsRounding(const Tensor* tensor) {
  return reaches(tensor, ops::CarriesErrors, [](const Op& user, const Tensor*) {
    return hasProperty(user, ops::Discontinuous) || (user.type() == "Cast" && !isReal(user.output()->type()));
  });
}

bool showsSignOfZero(const Tensor* tensor) {
  return reaches(tensor, ops::KeepsSignOfZero, [](const Op& user, const Tensor* used) {
    if (user.type() == "Div") return user.input(1) == used;
    if (user.type() == "Pow") return scalarValue(user.input(1)).value_or(-1) < 0;
    return user.type() == "Reciprocal" || user.type() == "BitCast";
  });
}

}  // namespace kiln::patterns
