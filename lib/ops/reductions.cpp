// The Reduce family, and other operators that fold an axis.
#include <algorithm>
#include <limits>

#include "lib/ops/common.h"
#include "lib/ops/passes.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using Function = std::function<Value(const Value&)>;
/// A reducer leaves the axes in place, with size 1.
using Reducer = std::function<const Stage&(OpBuilder&, const Stage&, const Axes&)>;

void finishReduction(OpBuilder& op, const Stage& reduced, const Axes& axes) {
  Axes kept = axisRange(0, reduced.rank());
  std::erase_if(kept, [&](size_t axis) { return contains(axes, axis); });
  op.setOutput(0, op.attributes().flag("keepdims", true)
                      ? reduced
                      : op.compute(reduced.type, pick(reduced.shape, kept), [&](const Indices& at) {
                          return reduced(put(Indices(reduced.rank()), kept, at));
                        }));
}

void registerReduction(const std::string& type, const Reducer& reducer) {
  registerOp(type, [reducer](OpBuilder& op) {
    const Stage& x = op.input(0);
    Axes axes = op.hasInput(1) ? toAxes(op.constant(1).integers(), x.rank()) : Axes();
    if (axes.empty() && !op.attributes().flag("noop_with_empty_axes")) axes = axisRange(0, x.rank());
    std::ranges::sort(axes);
    finishReduction(op, reducer(op, x, axes), axes);
  });
}

Reducer folding(Opcode combiner, const Function& term = {}, const Function& finish = {}) {
  return [=](OpBuilder& op, const Stage& x, const Axes& axes) -> const Stage& {
    const StageBody element = [&](const Indices& at) { return term ? term(x(at)) : x(at); };
    return reduceAxes(op, x.type, x.shape, axes, combiner, element, finish);
  };
}

/// Applies a float function to any numeric type.
Function throughFloats(Opcode opcode) {
  return [opcode](const Value& x) {
    return isReal(x.type()) ? apply(opcode, x) : cast(apply(opcode, cast(x, ElementType::Float32)), x.type());
  };
}

const Stage& logSumExp(OpBuilder& op, const Stage& x, const Axes& axes) {
  const ElementType real = isReal(x.type) ? arithmeticType(x.type) : ElementType::Float32;
  const StageBody element = [&](const Indices& at) { return cast(x(at), real); };
  const Stage& shift = reduceAxes(op, real, x.shape, axes, Max, element, [](const Value& most) {
    return where(less(abs(most), std::numeric_limits<double>::infinity()), most, 0);
  });
  const Stage& sum = reduceAxes(op, real, x.shape, axes, Add,
                                [&](const Indices& at) { return exp(element(at) - loadReduced(shift, at)); });
  return op.compute(x.type, sum.shape,
                    [&](const Indices& at) { return cast(log(sum(at)) + shift(at), x.type); });
}

/// Where along `axis` the extreme is. As in NumPy, a NaN beats every number.
const Stage& positionOfExtreme(OpBuilder& op, const Stage& x, size_t axis, Opcode extreme, bool last) {
  op.require(x.shape[axis] - 1, concat("axis ", axis, " must not be empty"));
  const Stage& best = folding(extreme)(op, x, {axis});
  return reduceAxes(op, ElementType::Int32, x.shape, {axis}, last ? Max : Min, [&](const Indices& at) {
    const Value value = x(at);
    Value wins = equal(value, loadReduced(best, at));
    if (isReal(x.type)) wins = apply(Or, wins, apply(IsNan, value));
    return where(wins, countAs(ElementType::Int32, at[axis]), last ? 0 : Expr::largestSize);
  });
}

void argExtreme(OpBuilder& op, Opcode extreme) {
  const Stage& x = op.input(0);
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  const Stage& position = positionOfExtreme(op, x, axis, extreme, op.attributes().flag("select_last_index"));
  finishReduction(op, castStage(op, position, ElementType::Int64), {axis});
}

void hardmax(OpBuilder& op) {
  const Stage& x = op.input(0);
  const size_t axis = toAxis(op.attributes().integer("axis", -1), x.rank());
  const Stage& position = positionOfExtreme(op, x, axis, Max, false);
  op.output(x.type, x.shape, [&](const Indices& at) {
    return cast(equal(loadReduced(position, at), countAs(ElementType::Int32, at[axis])), x.type);
  });
}

void cumulative(OpBuilder& op, Opcode combiner) {
  const Stage& x = op.input(0);
  expectCount(op.constant(1).size(), 1, "axes");
  const size_t axis = toAxis(op.constant(1).integers()[0], x.rank());
  const auto mirrored = [&](const Expr& index) {
    return op.attributes().flag("reverse") ? x.shape[axis] - 1 - index : index;
  };
  const int64_t gap = op.attributes().flag("exclusive") ? 1 : 0;
  const Stage& terms = op.compute(x.type, x.shape, [&](const Indices& at) {
    return guard({at[axis] - gap}, x(replaced(at, axis, mirrored(at[axis] - gap))),
                 literal(x.type, identityOf(combiner, x.type)));
  });
  const Stage& folded = foldPrefixes(op, terms, axis, combiner);
  op.output(x.type, x.shape,
            [&](const Indices& at) { return folded(replaced(at, axis, mirrored(at[axis]))); });
}

/// Puts back the axes that the reduction dropped.
Tensor* withAxes(Backward& b, Tensor* reduced) {
  return reduced->rank() == b.x->rank() ? reduced : b.add("Unsqueeze", {reduced, reducedAxesOf(b.op)});
}

Tensor* sumGradient(Backward& b) { return b.add("Expand", {withAxes(b, b.dy), b.shapeOf(b.x)}); }

Tensor* meanGradient(Backward& b) {
  Tensor* count =
      b.add("ReduceProd", {b.add("Gather", {b.shapeOf(b.x), reducedAxesOf(b.op)})}, {{"keepdims", 0}});
  // The count may be more than a 16-bit float holds.
  const Attributes wide = toType(arithmeticType(b.x->type()));
  Tensor* share = b.add("Div", {b.add("Cast", {withAxes(b, b.dy)}, wide), b.add("Cast", {count}, wide)});
  return b.add("Expand", {b.add("Cast", {share}, toType(b.x->type())), b.shapeOf(b.x)});
}

Tensor* extremeGradient(Backward& b) {
  if (reducedAxesOf(b.op).empty()) return b.dy;
  Tensor* wins = isExtreme(b, b.x, withAxes(b, b.y));
  Tensor* count = b.add("ReduceSum", {b.add("Cast", {wins}, toType(b.x->type())), reducedAxesOf(b.op)});
  return b.add("Where", {wins, b.add("Div", {withAxes(b, b.dy), count}), 0.0});
}

/// The length of a vector of zeros has no derivative. As in PyTorch, it is taken to be 0.
Tensor* lengthGradient(Backward& b) {
  Tensor* length = withAxes(b, b.y);
  Tensor* direction = b.add("Div", {b.x, length});
  return b.add("Where", {b.add("Equal", {length, 0.0}), 0.0, b.add("Mul", {withAxes(b, b.dy), direction})});
}

}  // namespace

void registerReductions() {
  const Function square = [](const Value& x) { return x * x; };
  registerReduction("ReduceL1", folding(Add, [](const Value& x) { return abs(x); }));
  registerReduction("ReduceL2", folding(Add, square, throughFloats(Sqrt)));
  registerReduction("ReduceLogSum", folding(Add, {}, throughFloats(Log)));
  registerReduction("ReduceLogSumExp", logSumExp);
  registerReduction("ReduceMax", folding(Max));
  registerReduction("ReduceMean", [](OpBuilder& op, const Stage& x, const Axes& axes) -> const Stage& {
    return meanOverAxes(op, x.type, x.shape, axes, std::cref(x));
  });
  registerReduction("ReduceMin", folding(Min));
  registerReduction("ReduceProd", folding(Mul));
  registerReduction("ReduceSum", folding(Add));
  registerReduction("ReduceSumSquare", folding(Add, square));
  registerOp("ArgMax", [](OpBuilder& op) { argExtreme(op, Max); });
  registerOp("ArgMin", [](OpBuilder& op) { argExtreme(op, Min); });
  registerOp("CumProd", [](OpBuilder& op) { cumulative(op, Mul); });
  registerOp("CumSum", [](OpBuilder& op) { cumulative(op, Add); });
  registerOp("Hardmax", hardmax);

  registerProperties({"ReduceLogSum"}, {NeedsAllDigits});
  registerProperties({"ReduceMax", "ReduceMin"}, {KeepsRange});
  registerProperties({"ReduceMean"}, {Averages});
  registerGradient("ReduceL2", lengthGradient);
  registerGradient("ReduceLogSumExp", [](Backward& b) {
    return b.add("Mul", {withAxes(b, b.dy), b.add("Exp", {b.add("Sub", {b.x, withAxes(b, b.y)})})});
  });
  registerGradient("ReduceMax", extremeGradient);
  registerGradient("ReduceMean", meanGradient);
  registerGradient("ReduceMin", extremeGradient);
  registerGradient("ReduceSum", sumGradient);
  registerGradient("ReduceSumSquare",
                   [](Backward& b) { return b.add("Mul", {b.x, withAxes(b, b.add("Mul", {b.dy, 2.0}))}); });
}

}  // namespace kiln::ops
