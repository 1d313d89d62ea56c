// The vocabulary that operator definitions share.
#pragma once

#include <span>

#include "kiln/ir/decomposition.h"
#include "kiln/ir/gradient.h"
#include "kiln/ir/op_definition.h"
#include "lib/ops/families.h"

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
/// Checks the shape of an input, and returns the input.
const Stage& requireShape(OpBuilder& op, size_t index, const Shape& shape);
/// The only element of an input.
Value scalarInput(OpBuilder& op, size_t index);
/// The same, as a size.
Expr scalarSize(OpBuilder& op, size_t index);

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

/// The same elements, cast to another type.
const Stage& castStage(OpBuilder& op, const Stage& stage, ElementType type);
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

/// Requires the indices that follow from sizes to be inside `dimensions`, counted from either end. With
/// several dimensions, the last axis of `indices` has an index for each.
void requireIndicesInRange(OpBuilder& op, const Stage& indices, const Shape& dimensions);
/// `body` at an index that comes from data. A negative one counts from the end, and the rest are clamped.
Value atDataIndex(OpBuilder& op, const Value& index, const Expr& extent,
                  const std::function<Value(const Expr&)>& body);

/// `body` at an int32 position from data, which is clamped.
Value atPosition(OpBuilder& op, const Value& position, const Expr& extent,
                 const std::function<Value(const Expr&)>& body);
/// The element of `x` at `at`, but with a position from data along `axis`. The position is clamped.
Value loadAlong(OpBuilder& op, const Stage& x, const Indices& at, size_t axis, const Value& position);
/// The element of `x` at the row-major `offset` among the axes that follow `leading`. The offset is clamped.
Value loadAtOffset(OpBuilder& op, const Stage& x, const Indices& leading, const Value& offset);
/// An element type that an attribute gives by its code, where 0 is as good as absent.
ElementType typeAttribute(const OpBuilder& op, const std::string& name, ElementType fallback);

/// ONNX's Cast of one element, with the operator's `saturate` and `round_mode`.
Value converted(const OpBuilder& op, const Value& value, ElementType type);
/// ONNX's MatMul and Conv on stages. `bias` may be null.
const Stage& multiplyMatrices(OpBuilder& op, const Stage& left, const Stage& right);
const Stage& convolve(OpBuilder& op, const Stage& x, const Stage& weights, const Stage* bias);
/// The activation of this name, or nothing.
std::optional<Value> activate(const std::string& type, const Value& x, const Attributes& attributes);

/// 0, 1, ... up to the tensor's extent along an axis, as int64.
Tensor* positionsAlong(Backward& b, Tensor* tensor, int64_t axis);
/// The reverse of gathering `indices` (rank 1, not negative) along an axis of `b.x`: `values` at those
/// positions and zeros elsewhere. If an index may repeat, its values add up.
Tensor* putBackAt(Backward& b, Tensor* values, int64_t axis, Tensor* indices, bool mayRepeat);
/// Where `x` is what made `extreme`, its maximum or minimum. A NaN always does.
Tensor* isExtreme(Backward& b, Tensor* x, Tensor* extreme);

/// Registers the gradient of an elementwise operator, given the derivative of its output by the input.
void registerSlope(const std::string& type, const Gradient& slope);

inline Expr distance(const Expr& left, const Expr& right) { return max(left - right, right - left); }

inline Value both(const Value& left, const Value& right) { return apply(Opcode::And, left, right); }
inline Value either(const Value& left, const Value& right) { return apply(Opcode::Or, left, right); }
inline Value negated(const Value& truth) { return apply(Opcode::Not, truth); }
inline Value floor(const Value& operand) { return apply(Opcode::Floor, operand); }
inline Value asInt32(const Expr& index) { return cast(indexValue(index), ElementType::Int32); }

inline Value countAs(ElementType type, const Expr& count) {
  return cast(indexValue(count), arithmeticType(type));
}

}  // namespace kiln::ops
