// Merges consecutive operators of one kind. The first may have other users where the second can simply read
// the input of the first.
#include <algorithm>
#include <cmath>

#include "transforms/patterns/patterns.h"

namespace kiln::patterns {
namespace {

const Op* producerAmong(const Tensor* tensor, const Strings& types) {
  const Op* producer = tensor->producer();
  return producer && std::ranges::count(types, producer->type()) > 0 && producer->requirements().empty()
             ? producer
             : nullptr;
}

/// Whether every value of `from` is also one of `to`.
bool holdsEveryValue(ElementType to, ElementType from) {
  if (from == ElementType::Bool) return byteSize(to) > 1 || !isReal(to);
  if (byteSize(to) <= byteSize(from)) return false;
  if (isReal(to)) return byteSize(to) >= 4;
  return !isReal(from) && (isSignedInteger(to) || isUnsignedInteger(from));
}

bool fuseCasts(Match& match) {
  const Op* first = producerAmong(match.input(0), {"Cast"});
  if (!first || !holdsEveryValue(match.input(0)->type(), first->input(0)->type())) return false;
  return match.replace(match.add("Cast", {first->input(0)}, match.root().attributes()));
}

bool fuseTransposes(Match& match) {
  const Op* first = producerAmong(match.input(0), {"Transpose"});
  if (!first) return false;
  const Integers earlier = permutationOf(*first);
  Integers order = permutationOf(match.root());
  for (int64_t& axis : order) axis = earlier[axis];
  return match.replace(order.empty() ? first->input(0)
                                     : match.add("Transpose", {first->input(0)}, {{"perm", order}}));
}

/// PyTorch swaps the last two axes by merging the others, transposing, and splitting them again.
bool fuseReshapedTranspose(Match& match) {
  Tensor* x = nullptr;
  Tensor* merged = nullptr;
  using namespace form;
  if (!match.matches(op("Reshape", {op("Transpose", {named(merged, op("Reshape", {any(x)}))})})) ||
      x->rank() < 2)
    return false;
  if (permutationOf(*match.input(0)->producer()) != Integers{0, 2, 1} ||
      sublist(merged->shape(), 1) != sublist(x->shape(), x->rank() - 2))
    return false;
  return match.replace(match.add("Transpose", {x}, {{"perm", lastAxesSwapped(x->rank())}}));
}

/// Whether the operator is a Reshape whose -1 is already ambiguous when the first dimension is 0.
bool needsFirstDimension(const Op& op) {
  if (op.type() != "Reshape") return false;
  const Shape target = op.input(1)->facts().elements.value_or(Shape());
  return !target.empty() && std::count(target.begin() + 1, target.end(), Expr(-1)) > 0;
}

/// Returns a constant target shape with which a Reshape of `x` does what `op` does, if there is one. A copied
/// dimension may be 0 at run time, which would make a -1 beside it ambiguous.
std::optional<Integers> constantTarget(const Tensor* x, const Op& op) {
  const Shape& shape = op.output()->shape();
  Integers target;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return std::nullopt;
    const bool isCopy = axis < x->rank() && x->shape()[axis] == shape[axis];
    target.push_back(shape[axis].isConstant() ? shape[axis].constant() : isCopy ? 0 : -1);
  }
  const auto inferred = std::ranges::count(target, -1);
  if (inferred == 0) return target;
  const bool copies = std::count(target.begin() + (needsFirstDimension(op) ? 1 : 0), target.end(), 0) > 0;
  return inferred > 1 || copies ? std::nullopt : std::optional(target);
}

bool foldReshapeTarget(Match& match) {
  if (match.input(1)->facts().value || match.root().makesSizes()) return false;
  const auto target = constantTarget(match.input(0), match.root());
  return target && match.replace(match.add("Reshape", {match.input(0), *target}));
}

bool fuseReshapes(Match& match) {
  const Op* first = match.input(0)->producer();
  if (!first || first->makesSizes() ||
      std::ranges::count(Strings{"Flatten", "Reshape", "Squeeze", "Unsqueeze"}, first->type()) == 0)
    return false;
  // A run of Squeezes or of Unsqueezes is left to its own pattern.
  const std::string& type = match.root().type();
  if (first->type() == type && (type == "Squeeze" || type == "Unsqueeze")) return false;
  Tensor* x = first->input(0);
  if (x->shape() == match.root().output()->shape()) return match.replace(x);
  if (const auto target = constantTarget(x, match.root()))
    return match.replace(match.add("Reshape", {x, *target}));
  // Without allowzero, a size that is 0 at run time would be copied from a different tensor than before.
  if (type != "Reshape" || !match.root().attributes().flag("allowzero")) return false;
  return match.replace(match.add("Reshape", {x, match.input(1)}, match.root().attributes()));
}

/// Merges the axes of two Squeezes or Unsqueezes. `outer` indexes the shape of the highest rank, and `inner`
/// indexes the axes that remain without those.
Integers combinedAxes(Integers outer, const Integers& inner, size_t rank) {
  for (int64_t& axis : outer) axis = positiveAxis(axis, rank);
  Integers rest = allAxes(rank);
  std::erase_if(rest, [&](int64_t axis) { return std::ranges::count(outer, axis) > 0; });
  for (const int64_t axis : inner) outer.push_back(rest[positiveAxis(axis, rest.size())]);
  std::ranges::sort(outer);
  return outer;
}

bool fuseSqueezes(Match& match) {
  const Op& second = match.root();
  const Op* first = producerAmong(match.input(0), {second.type()});
  const Integers earlier = integerValues(first ? first->input(1) : nullptr).value_or(Integers());
  const Integers later = integerValues(second.input(1)).value_or(Integers());
  if (!first || earlier.empty() || later.empty()) return false;
  const Integers axes = second.type() == "Squeeze" ? combinedAxes(earlier, later, first->input(0)->rank())
                                                   : combinedAxes(later, earlier, second.output()->rank());
  return match.replace(match.add(second.type(), {first->input(0), axes}));
}

struct Cut {
  int64_t start;
  int64_t end;
  int64_t step;
};

std::optional<std::map<int64_t, Cut>> cutsOf(const Op& slice) {
  const auto starts = integerValues(slice.input(1));
  const auto ends = integerValues(slice.input(2));
  if (!starts || !ends) return std::nullopt;
  const Integers axes = slicedAxesOf(slice);
  const Integers steps = integerValues(slice.input(4)).value_or(Integers(axes.size(), 1));
  std::map<int64_t, Cut> cuts;
  for (size_t i = 0; i < axes.size(); ++i) cuts[axes[i]] = {(*starts)[i], (*ends)[i], steps[i]};
  return cuts;
}

bool fuseSlices(Match& match) {
  const Op* first = producerAmong(match.input(0), {"Slice"});
  auto cuts = first ? cutsOf(*first) : std::nullopt;
  const auto later = cutsOf(match.root());
  if (!cuts || !later) return false;
  for (auto [axis, inner] : *later) {
    const auto [place, isNew] = cuts->emplace(axis, inner);
    if (isNew) continue;
    Cut& outer = place->second;
    const auto makePlain = [](Cut& cut, const Expr& dimension) {
      for (int64_t* bound : {&cut.start, &cut.end}) {
        if (*bound < 0 && dimension.isConstant())
          *bound = std::max<int64_t>(*bound + dimension.constant(), 0);
        *bound = std::min(*bound, Expr::largestSize);
      }
      return cut.start >= 0 && cut.end >= 0 && cut.step > 0 && cut.step < 1 << 15;
    };
    if (!makePlain(outer, first->input(0)->shape()[axis]) || !makePlain(inner, match.input(0)->shape()[axis]))
      return false;
    outer = {outer.start + inner.start * outer.step,
             std::min(outer.end, outer.start + inner.end * outer.step), outer.step * inner.step};
  }
  std::array<Integers, 4> lists;
  for (const auto& [axis, cut] : *cuts) {
    const std::array entries{cut.start, cut.end, axis, cut.step};
    for (size_t i = 0; i < lists.size(); ++i) lists[i].push_back(entries[i]);
  }
  return match.replace(match.add("Slice", {first->input(0), lists[0], lists[1], lists[2], lists[3]}));
}

bool fuseConcats(Match& match) {
  const auto axisOf = [](const Op& op) {
    return positiveAxis(op.attributes().get<int64_t>("axis"), op.output()->rank());
  };
  std::vector<Source> parts;
  for (Tensor* part : match.root().inputs()) {
    const Op* inner = producerAmong(part, {"Concat"});
    if (inner && axisOf(*inner) == axisOf(match.root()) && hasOneUse(part)) {
      parts.insert(parts.end(), inner->inputs().begin(), inner->inputs().end());
    } else {
      parts.emplace_back(part);
    }
  }
  return parts.size() > match.root().inputs().size() &&
         match.replace(match.add("Concat", parts, match.root().attributes()));
}

/// Whether (x * first) * second is always x * (first * second). Scaling by a power of two does not round, and
/// factors that both grow or both shrink cannot hide an overflow or an underflow between them.
bool multiplyExactly(const Array& first, const Array& second) {
  const auto isPowerOfTwo = [](double value) {
    int exponent = 0;
    return std::abs(std::frexp(value, &exponent)) == 0.5;
  };
  const auto allBetween = [&](double low, double high) {
    const auto isBetween = [&](double value) { return std::abs(value) >= low && std::abs(value) <= high; };
    return std::ranges::all_of(first.reals(), isBetween) && std::ranges::all_of(second.reals(), isBetween);
  };
  return byteSize(first.type()) >= 4 && (allBetween(0x1p-60, 1) || allBetween(1, 0x1p60)) &&
         (std::ranges::all_of(first.reals(), isPowerOfTwo) ||
          std::ranges::all_of(second.reals(), isPowerOfTwo));
}

/// Sums of floats are never regrouped: in (x + 1) + 1e-8, the last term is all that is left when x is -1.
bool fuseArithmetic(Match& match) {
  using namespace form;
  const std::string& type = match.root().type();
  Tensor* x = nullptr;
  Tensor* first = nullptr;
  Tensor* second = nullptr;
  if (!match.matches(op(type, {op(type, {any(x), constant(first)}), constant(second)}))) return false;
  if (isReal(x->type()) && (type != "Mul" || !multiplyExactly(*first->facts().value, *second->facts().value)))
    return false;
  Tensor* both = match.add(type, {first, second});
  return both->facts().value && match.replace(match.add(type, {x, both}));
}

}  // namespace

void registerChains() {
  define("fold_reshape_target", {"Reshape"}, foldReshapeTarget);
  define("fuse_consecutive_arithmetic", {"Add", "Mul"}, fuseArithmetic);
  define("fuse_consecutive_cast", {"Cast"}, fuseCasts);
  define("fuse_consecutive_concat", {"Concat"}, fuseConcats);
  define("fuse_consecutive_squeeze", {"Squeeze"}, fuseSqueezes);
  define("fuse_consecutive_unsqueeze", {"Unsqueeze"}, fuseSqueezes);
  define("fuse_consecutive_reshape", {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}, fuseReshapes);
  define("fuse_consecutive_transpose", {"Reshape", "Transpose"}, [](Match& match) {
    return match.root().type() == "Reshape" ? fuseReshapedTranspose(match) : fuseTransposes(match);
  });
  define("merge_multi_slice", {"Slice"}, fuseSlices);
}

}  // namespace kiln::patterns
