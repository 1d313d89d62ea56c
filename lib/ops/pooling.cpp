// Pools of any rank.
#include <algorithm>

#include "lib/ops/properties.h"
#include "lib/ops/window.h"

namespace kiln::ops {
namespace {

using enum Opcode;

class Pool {
 public:
  explicit Pool(OpBuilder& op)
      : op_(op),
        x_(op.input(0, 3)),
        window_(op.attributes(), toShape(op.attributes().get<Integers>("kernel_shape"))),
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

  /// Taps beyond the padding, which ceil_mode allows, never count.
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

/// For each tap and each place of the window, the offset that it reads in one channel, or -1 in the padding.
Array tapOffsets(const Backward& b, const Window& window) {
  if (!isStatic(sublist(b.x->shape(), 2)))
    throw InputError("its spatial dimensions are dynamic; pin them with --input_shape");
  const Shape input = sublist(b.x->shape(), 2);
  const Shape places = sublist(b.y->shape(), 2);
  Integers offsets;
  for (int64_t tap = 0; tap < product(window.kernel).constant(); ++tap) {
    for (int64_t place = 0; place < product(places).constant(); ++place) {
      const Indices source = window.source(unflatten(place, places), unflatten(tap, window.kernel));
      offsets.push_back(std::ranges::all_of(inside(source, input), provablyNonNegative)
                            ? flatten(source, input).constant()
                            : -1);
    }
  }
  return Array::ofIntegers(ElementType::Int64, evaluate(joined({product(window.kernel)}, places)), offsets);
}

/// Each channel becomes an item of the batch, and each tap a channel that is spread back to its own position.
Tensor* poolGradient(Backward& b) {
  const Attributes& attributes = b.op.attributes();
  const Window window = forwardWindow(b, toShape(attributes.get<Integers>("kernel_shape")));
  const Array offsets = tapOffsets(b, window);
  const int64_t taps = offsets.shape()[0];
  const Integers byChannel = evaluate(joined({-1, 1}, sublist(b.y->shape(), 2)));
  Tensor* dy = b.add("Reshape", {b.dy, byChannel});
  Tensor* shares = nullptr;
  if (b.op.type() == "MaxPool") {
    Attributes rowMajor = attributes;
    rowMajor.erase("storage_order");
    Tensor* winner = b.addOp("MaxPool", {b.x}, rowMajor, 2)->output(1);
    winner = b.add("Mod", {b.add("Reshape", {winner, byChannel}),
                           Integers{product(sublist(b.x->shape(), 2)).constant()}});
    shares = b.add("Where", {b.add("Equal", {winner, offsets}), dy, 0.0});
  } else {
    // Pooling a tensor of ones gives the number of valid taps over the divisor that the operator uses.
    Tensor* isInside = b.add("Cast", {b.add("Greater", {offsets, Integers{-1}})}, toType(b.x->type()));
    Tensor* ones = b.add("Expand", {b.scalar(b.x, 1), evaluate(joined({1, 1}, sublist(b.x->shape(), 2)))});
    Tensor* weight =
        b.add("Div", {b.add("AveragePool", {ones}, attributes), b.add("ReduceSum", {isInside, Integers{0}})});
    shares = b.add("Mul", {dy, b.add("Mul", {isInside, weight})});
  }
  std::vector<double> identity(taps * taps);
  for (int64_t tap = 0; tap < taps; ++tap) identity[tap * taps + tap] = 1;
  const Array routes = Array::ofReals(b.x->type(), evaluate(joined({taps, 1}, window.kernel)), identity);
  return b.reshapedLike(spreadBack(b, window, shares, routes, 1), b.x);
}

Decomposition asReduction(const std::string& type) {
  return {[type](GraphBuilder& b, const Op& op) -> Tensors {
    return {b.add(type, {op.input(0), axesFrom(2, op.input(0)->rank())})};
  }};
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

  registerProperties({"AveragePool", "GlobalAveragePool"}, {Averages});
  registerProperties({"GlobalMaxPool", "MaxPool"}, {KeepsRange});
  registerDecomposition("GlobalAveragePool", asReduction("ReduceMean"));
  registerDecomposition("GlobalMaxPool", asReduction("ReduceMax"));
  registerGradient("AveragePool", poolGradient);
  registerGradient("MaxPool", poolGradient);
}

}  // namespace kiln::ops
