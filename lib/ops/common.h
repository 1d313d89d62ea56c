// The vocabulary that operator definitions share.
#pragma once

#include <span>

#include "kiln/ir/op_definition.h"
#include "kiln/ops/families.h"

namespace kiln::ops {

using Axes = std::vector<size_t>;
using Values = std::vector<Value>;

/// Counts a negative axis from the end, and checks the range.
size_t toAxis(int64_t axis, size_t rank);
/// Also refuses an axis that is named twice.
Axes toAxes(const Integers& axes, size_t rank);
Axes axisRange(size_t first, size_t last);
bool contains(const Axes& axes, size_t axis);
/// The entries of `list` at `axes`.
std::vector<Expr> pick(const std::vector<Expr>& list, const Axes& axes);
/// `list` with `values` at `axes`.
std::vector<Expr> put(std::vector<Expr> list, const Axes& axes, const std::vector<Expr>& values);

void expectCount(size_t count, size_t expected, const std::string& what);
/// The only element of an input.
Value scalarInput(OpBuilder& op, size_t index);

/// NumPy's broadcasting.
Shape broadcastShapes(OpBuilder& op, const Shape& left, const Shape& right);
/// Checks that `shape` broadcasts to `target` without changing it.
void requireBroadcastable(OpBuilder& op, const Shape& shape, const Shape& target);
/// The position in `shape` that supplies `position` of the broadcast result.
Indices broadcastPosition(const Shape& shape, const Indices& position, const Shape& resultShape);
Value loadBroadcast(const Stage& stage, const Indices& position, const Shape& resultShape);
/// `function` of the elements of `operands`, which are broadcast together.
Stage& mapElements(OpBuilder& op, ElementType type, const Stages& operands,
                   const std::function<Value(const Values&)>& function);

/// The same elements, in row-major order, under another shape.
const Stage& reshaped(OpBuilder& op, const Stage& stage, const Shape& shape);

/// Joins stages of one rank along an axis.
const Stage& concatenated(OpBuilder& op, std::span<const Stage* const> parts, size_t axis);

/// Reduces `term` over `axes` of `shape`, and passes the total through `finish`. The axes stay, with
/// extent 1.
Stage& reduceAxes(OpBuilder& op, ElementType type, const Shape& shape, const Axes& axes, Opcode combiner,
                  const StageBody& term, const std::function<Value(const Value&)>& finish = {});
/// The mean of `term`, likewise.
Stage& meanOverAxes(OpBuilder& op, ElementType type, const Shape& shape, const Axes& axes,
                    const StageBody& term);
/// Loads a stage that has extent 1 along some axes.
Value loadReduced(const Stage& reduced, const Indices& position);

/// Softmax, or its logarithm.
const Stage& softmaxAlong(OpBuilder& op, const Stage& x, size_t axis, bool logarithmic = false);

/// `body` at an index that comes from data. A negative one counts from the end, and the rest are clamped.
Value atDataIndex(OpBuilder& op, const Value& index, const Expr& extent,
                  const std::function<Value(const Expr&)>& body);

inline Value countAs(ElementType type, const Expr& count) {
  return cast(indexValue(count), arithmeticType(type));
}

}  // namespace kiln::ops
