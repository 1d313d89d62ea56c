#include "lib/lower/split_keys.h"

#include <algorithm>
#include <cmath>

#include "kiln/kernel/traversal.h"
#include "lib/lower/passes/merging.h"

namespace kiln {
namespace {

using enum Opcode;

constexpr int64_t fewestKeys = 512;

Expr isNonNegative(const Expr& size) { return clamp(size + 1, 0, 1); }

class Splitter {
 public:
  Splitter(const Stage& kernel, const Attention& attention, int64_t pieceCount, Program& program)
      : kernel_(kernel),
        attention_(attention),
        pieceCount_(pieceCount),
        program_(program),
        key_(attention.mixing.reduction->indices[0]) {
    for (size_t axis = 0; axis < kernel.rank(); ++axis)
      (std::ranges::count(attention.mixing.columnAxes, axis) > 0 ? features_ : queries_)
          .push_back(kernel.axes[axis]);
  }

  Stage& computePieces(const Expr& count) {
    const int64_t width = attention_.width;
    const Shape shape = joined(joined({count}, extentsOf(queries_)), {width + statisticsColumns});
    return program_.compute(ElementType::Float32, shape, [&](const Indices& at) {
      const Expr keys = extentsOf({key_})[0];
      const Expr length = ceilDiv(keys, pieceCount_);
      // The last pieces may hang over the end, where they repeat the last key and hide it.
      const auto atStep = [&](const Value& value, const Expr& step) {
        Bindings bindings;
        bindIndices(bindings, queries_, sublist(at, 1));
        bindIndices(bindings, features_, unflatten(at.back(), extentsOf(features_)));
        bindIndex(bindings, key_, min(at[0] * length + step, keys - 1));
        return substitute(value, bindings);
      };
      const auto scoreAt = [&](const Expr& step) {
        const Value beyond = cast(indexValue(at[0] * length + step - keys), ElementType::Int32);
        return where(apply(Less, beyond, number(ElementType::Int32, 0)), atStep(attention_.score, step),
                     -HUGE_VAL);
      };
      const Indices steps = program_.indices({length, length, length});
      const Value most = reduce(Max, {steps[0]}, scoreAt(steps[0]));
      const Value total = reduce(Add, {steps[1]}, exp(scoreAt(steps[1]) - most));
      const Value sum =
          contract({steps[2]}, exp(scoreAt(steps[2]) - most), atStep(attention_.mixing.right, steps[2]));
      return guard({width - 1 - at.back()}, sum / total, guard({width - at.back()}, most, total));
    });
  }

  Stage& join(const Stage& pieces) {
    const auto load = [&](int64_t piece, const Expr& column) {
      return pieces(joined(joined({piece}, queries_), {column}));
    };
    Value most = load(0, attention_.width);
    for (int64_t piece = 1; piece < pieceCount_; ++piece)
      most = apply(Max, most, load(piece, attention_.width));
    Value sum;
    Value total;
    for (int64_t piece = 0; piece < pieceCount_; ++piece) {
      const Value ownTotal = load(piece, attention_.width + 1);
      const Value weight = ownTotal * exp(load(piece, attention_.width) - most);
      // The average of a piece whose keys are all hidden is NaN.
      const Value term =
          where(equal(ownTotal, 0), 0, load(piece, flatten(features_, extentsOf(features_))) * weight);
      sum = sum ? sum + term : term;
      total = total ? total + weight : weight;
    }
    total = where(equal(total, 0), NAN, total);

    Stage& joining = program_.input(kernel_.type, kernel_.shape);
    joining.axes = kernel_.axes;
    joining.minorAxis = kernel_.minorAxis;
    joining.isPinned = kernel_.isPinned;
    joining.storage = &kernel_;
    joining.start = kernel_.start;
    joining.body =
        replaceNode(replaceNode(kernel_.body, attention_.mixing.reduction, sum), attention_.total, total);
    return joining;
  }

 private:
  const Stage& kernel_;
  const Attention& attention_;
  int64_t pieceCount_;
  Program& program_;
  Expr key_;
  Indices queries_;  ///< with the batch and the heads
  Indices features_;
};

}  // namespace

std::optional<SplitKeys> splitKeys(const LoweredKernel& kernel, const Target& target, Program& program) {
  const auto* attention = kernel.as<Attention>();
  if (!attention || attention->width < 2) return std::nullopt;
  const Stage& stage = *kernel.stage;
  const Expr keys = extentsOf(attention->mixing.reduction->indices)[0];
  Expr queries = 1;
  for (const size_t axis : attention->mixing.rowAxes) queries = queries * stage.shape[axis];
  const Expr groups = floorDiv(product(stage.shape), attention->width);
  if (provablyLess(keys - queries, fewestKeys - target.fewRows)) return std::nullopt;
  // A GPU splits to fill its cores. A CPU splits so that a piece stays in its cache for all the heads.
  const Expr spareCores = target.isSimd() ? 0 : target.cores - groups;
  const Expr isUsed = isNonNegative(min(min(keys - fewestKeys, target.fewRows - queries), spareCores));
  if (isUsed == 0) return std::nullopt;

  program.setLabel(stage.label);
  const int64_t pieceCount = target.isSimd() ? 8 : 16;
  Splitter splitter(stage, *attention, pieceCount, program);
  Stage& pieces = splitter.computePieces(pieceCount * isUsed);
  Stage& joining = splitter.join(pieces);
  if (!findAttention(pieces) || !fitsInKernel(pieces, pieces.body, target.bindings) ||
      !fitsInKernel(joining, joining.body, target.bindings))
    return std::nullopt;
  return SplitKeys{isUsed, &pieces, &joining};
}

}  // namespace kiln
