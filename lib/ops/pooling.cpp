// Pools of any rank.
#include <algorithm>

#include "kiln/ops/window.h"

namespace kiln::ops {
namespace {

using enum Opcode;

class Pool {
 public:
  explicit Pool(OpBuilder& op)
      : op_(op),
        x_(op.input(0, 3)),
        window_(op, toShape(op.attributes().get<Integers>("kernel_shape"))),
        shape_(joined(sublist(x_.shape, 0, 2), window_.slide(op, sublist(x_.shape, 2)))) {}

  const Shape& shape() const { return shape_; }

  /// Folds `term` over the taps of the window at `place` that are inside the input.
  Value fold(Opcode combiner, const Indices& place, const StageBody& term) const {
    const Indices tap = op_.program().indices(window_.kernel);
    const Indices source = joined(sublist(place, 0, 2), window_.source(sublist(place, 2), tap));
    const Value value = term(source);
    return reduce(
        combiner, tap,
        guard(inside(source, x_.shape), value, literal(value.type(), identityOf(combiner, value.type()))));
  }

  /// What overhangs the padding, under ceil_mode, never counts.
  Expr countTaps(const Indices& place, bool withPadding) const {
    const Indices start = window_.source(sublist(place, 2), Indices(window_.rank()));
    Expr count = 1;
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      const Expr low = withPadding ? -window_.padBefore[axis] : 0;
      const Expr high = x_.shape[2 + axis] + (withPadding ? window_.padAfter[axis] : 0);
      const auto tapsBelow = [&](const Expr& limit) {
        return clamp(ceilDiv(limit - start[axis], window_.dilations[axis]), 0, window_.kernel[axis]);
      };
      count = count * (tapsBelow(high) - tapsBelow(low));
    }
    return count;
  }

 private:
  OpBuilder& op_;
  const Stage& x_;
  Window window_;
  Shape shape_;
};

void maxPool(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Pool pool(op);
  const Stage& most =
      op.output(x.type, pool.shape(), [&](const Indices& at) { return pool.fold(Max, at, std::cref(x)); });
  if (op.outputCount() < 2) return;

  const Stage& first = op.compute(ElementType::Int32, pool.shape(), [&](const Indices& at) {
    return pool.fold(Min, at, [&](const Indices& source) {
      const Value value = x(source);
      const Value wins =
          isReal(x.type) ? apply(Or, equal(value, most(at)), apply(IsNan, value)) : equal(value, most(at));
      return where(wins, countAs(ElementType::Int32, flatten(source, x.shape)), Expr::largestSize);
    });
  });
  Axes order = axisRange(0, x.rank());
  if (op.attributes().flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  op.setOutput(1, op.compute(ElementType::Int64, pool.shape(), [&](const Indices& at) {
    return atDataIndex(op, first(at), product(x.shape), [&](const Expr& offset) {
      return indexValue(flatten(pick(unflatten(offset, x.shape), order), pick(x.shape, order)));
    });
  }));
}

void averagePool(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Pool pool(op);
  op.output(x.type, pool.shape(), [&](const Indices& at) {
    return pool.fold(Add, at, std::cref(x)) /
           countAs(x.type, pool.countTaps(at, op.attributes().flag("count_include_pad")));
  });
}

double normOrder(const OpBuilder& op) { return static_cast<double>(op.attributes().integer("p", 2)); }
Value raised(const Value& x, double exponent) { return apply(Pow, abs(x), number(x.type(), exponent)); }

void lpPool(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Pool pool(op);
  op.output(x.type, pool.shape(), [&](const Indices& at) {
    return raised(pool.fold(Add, at, [&](const Indices& source) { return raised(x(source), normOrder(op)); }),
                  1 / normOrder(op));
  });
}

}  // namespace

void registerPooling() {
  registerOp("AveragePool", averagePool);
  registerOp("LpPool", lpPool);
  registerOp("MaxPool", maxPool);
  registerOp("GlobalAveragePool", [](OpBuilder& op) {
    const Stage& x = op.input(0, 2);
    op.setOutput(0, meanOverAxes(op, x.type, x.shape, axisRange(2, x.rank()), std::cref(x)));
  });
  registerOp("GlobalMaxPool", [](OpBuilder& op) {
    const Stage& x = op.input(0, 2);
    op.setOutput(0, reduceAxes(op, x.type, x.shape, axisRange(2, x.rank()), Max, std::cref(x)));
  });
  registerOp("GlobalLpPool", [](OpBuilder& op) {
    const Stage& x = op.input(0, 2);
    op.setOutput(0, reduceAxes(
                        op, x.type, x.shape, axisRange(2, x.rank()), Add,
                        [&](const Indices& at) { return raised(x(at), normOrder(op)); },
                        [&](const Value& sum) { return raised(sum, 1 / normOrder(op)); }));
  });
}

}  // namespace kiln::ops
