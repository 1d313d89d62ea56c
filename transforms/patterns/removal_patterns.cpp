// Removes operators that change nothing.

#include "lib/ops/properties.h"
#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

/// An operator with run-time requirements must stay, so that they are still checked.
bool replaceWithOperand(Match& match, size_t index) {
  return match.root().requirements().empty() && match.replace(match.input(index));
}

bool removeForwarder(Match& match) { return match.root().forwardsInput() && replaceWithOperand(match, 0); }

/// These keep the order of their elements, so with the shape unchanged they do nothing.
bool removeIfSameShape(Match& match) {
  return match.root().outputs().size() == 1 && replaceWithOperand(match, 0);
}

bool removeNeutralOperand(Match& match) {
  const std::string& type = match.root().type();
  if (type == "Where") {
    return (isFilledWith(match.input(0), 1) && replaceWithOperand(match, 1)) ||
           (isFilledWith(match.input(0), 0) && replaceWithOperand(match, 2));
  }
  const double neutral = type == "Add" || type == "Sub" || type == "Or" ? 0 : 1;
  const bool commutes = hasProperty(match.root(), ops::Commutative);
  const size_t kept = commutes && !isFilledWith(match.input(1), neutral) ? 1 : 0;
  if (!isFilledWith(match.input(1 - kept), neutral)) return false;
  // Adding 0 turns -0 into 0.
  const Tensor* result = match.root().output();
  if (neutral == 0 && isReal(result->type()) && showsSignOfZero(result)) return false;
  return replaceWithOperand(match, kept);
}

bool removeEmptyParts(Match& match) {
  const int64_t axis = positiveAxis(match.root().attributes().get<int64_t>("axis"), match.input(0)->rank());
  std::vector<Source> parts;
  for (Tensor* part : match.root().inputs()) {
    if (part->shape()[axis] != 0) parts.emplace_back(part);
  }
  if (parts.empty() || parts.size() == match.root().inputs().size()) return false;
  return match.replace(match.add("Concat", parts, match.root().attributes()));
}

bool inlineKnownBranch(Match& match) {
  const auto condition = scalarValue(match.input(0));
  if (!condition) return false;
  Op& op = match.root();
  const Graph& branch = *op.attributes().get<Graph*>(*condition != 0 ? "then_branch" : "else_branch");
  // This bypasses `replace`, because the shapes may become more precise.
  match.graph().replaceOp(&op,
                          inlineGraph(branch, match.graph(), {op.inputs().begin() + 1, op.inputs().end()}));
  return true;
}

}  // namespace

void registerRemovals() {
  define("eliminate_identity", {"Identity", "Dropout", "Concat", "Max", "Min", "Sum"}, removeForwarder);
  define("eliminate_nop_arithmetic", {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Where"},
         removeNeutralOperand);
  define("eliminate_nop_cast", {"Cast", "CastLike"}, removeForwarder);
  define("eliminate_nop_expand", {"Expand", "Tile"}, removeIfSameShape);
  define("eliminate_nop_flatten", {"Flatten"}, removeForwarder);
  define("eliminate_nop_if", {"If"}, inlineKnownBranch);
  define("eliminate_nop_pad", {"Pad"}, removeForwarder);
  define("eliminate_nop_reshape", {"Reshape", "Squeeze"}, removeIfSameShape);
  define("eliminate_nop_resize", {"Resize"}, removeForwarder);
  define("eliminate_nop_slice", {"Slice"}, removeForwarder);
  define("eliminate_nop_split", {"Split"}, removeIfSameShape);
  define("eliminate_nop_transpose", {"Transpose"}, removeForwarder);
  define("remove_empty_concat_inputs", {"Concat"}, removeEmptyParts);
}

}  // namespace kiln::patterns
