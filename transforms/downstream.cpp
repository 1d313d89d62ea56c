#include "transforms/downstream.h"

#include <set>
#include <unordered_set>

#include "kiln/ir/builder.h"

namespace kiln::patterns {
namespace {

using Types = std::set<std::string>;

/// These pass on a change of an element as it is, even one from 0 to -0.
bool passesOn(const Op& op) {
  static const Types types{"Cast",    "Clip",     "Concat",    "Div",       "Expand", "Flatten",
                           "Gather",  "Identity", "Max",       "Min",       "Mul",    "Neg",
                           "Pad",     "Relu",     "Reshape",   "Slice",     "Split",  "Sqrt",
                           "Squeeze", "Tile",     "Transpose", "Unsqueeze", "Where"};
  return types.contains(op.type());
}

/// Whether `isGoal` holds for a use of the tensor, or of what those operators and `others` make of it.
bool reaches(const Tensor* start, const Types& others, bool (*isGoal)(const Op&, const Tensor*)) {
  std::unordered_set<const Op*> seen;
  for (std::vector pending{start}; !pending.empty();) {
    const Tensor* tensor = pending.back();
    pending.pop_back();
    for (const Op* user : tensor->consumers()) {
      if (isGoal(*user, tensor)) return true;
      if ((passesOn(*user) || others.contains(user->type())) && seen.insert(user).second)
        pending.insert(pending.end(), user->outputs().begin(), user->outputs().end());
    }
  }
  return false;
}

}  // namespace

bool feedsRounding(const Tensor* tensor) {
  return reaches(tensor, {"Abs", "Add", "Sub", "Sum"}, [](const Op& user, const Tensor*) {
    static const Types types{"Ceil", "Equal",       "Floor", "Greater", "GreaterOrEqual",
                             "Less", "LessOrEqual", "Mod",   "Round",   "Sign"};
    return types.contains(user.type()) || (user.type() == "Cast" && !isReal(user.output()->type()));
  });
}

bool showsSignOfZero(const Tensor* tensor) {
  return reaches(tensor, {"Atan", "Ceil", "Floor", "Round", "Sin", "Tanh"},
                 [](const Op& user, const Tensor* used) {
                   if (user.type() == "Div") return user.input(1) == used;
                   if (user.type() == "Pow") return scalarValue(user.input(1)).value_or(-1) < 0;
                   return user.type() == "Reciprocal" || user.type() == "BitCast";
                 });
}

}  // namespace kiln::patterns
