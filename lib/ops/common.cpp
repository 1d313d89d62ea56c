#include "lib/ops/common.h"

#include <algorithm>

namespace kiln::ops {
namespace {

void requireStretchable(OpBuilder& op, const Expr& dimension, const Expr& target,
                        const std::string& message) {
  if (dimension != target && dimension != 1)
    op.require(-min(distance(dimension, target), distance(dimension, 1)), message);
}

}  // namespace

size_t toAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) throw InvalidShapes("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Axes toAxes(const Integers& axes, size_t rank) {
  Axes result;
  for (const int64_t axis : axes) {
    if (contains(result, toAxis(axis, rank)))
      throw InputError("the axes ", axes, " name the same axis twice");
    result.push_back(toAxis(axis, rank));
  }
  return result;
}

Axes axisRange(size_t first, size_t last) {
  Axes axes;
  for (size_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

bool contains(const Axes& axes, size_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

std::vector<Expr> pick(const std::vector<Expr>& list, const Axes& axes) {
  std::vector<Expr> picked;
  for (const size_t axis : axes) picked.push_back(list.at(axis));
  return picked;
}

std::vector<Expr> put(std::vector<Expr> list, const Axes& axes, const std::vector<Expr>& values) {
  for (size_t i = 0; i < axes.size(); ++i) list.at(axes[i]) = values.at(i);
  return list;
}

void expectCount(size_t count, size_t expected, const std::string& what) {
  if (count != expected) throw InputError("it has ", count, ' ', what, ", but needs ", expected);
}

Expr scalarSize(OpBuilder& op, size_t index) {
  scalarInput(op, index);
  return op.sizes(index)[0];
}

const Stage& requireShape(OpBuilder& op, size_t index, const Shape& shape) {
  const Stage& stage = op.input(index, shape.size(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    op.requireEqual(
        stage.shape[axis], shape[axis],
        concat("dimension ", axis, " of ", quote(op.op().input(index)->name()), " and of ", shape));
  }
  return stage;
}

Value scalarInput(OpBuilder& op, size_t index) {
  const Stage& stage = op.input(index);
  op.requireEqual(product(stage.shape), 1,
                  concat("the number of elements in input ", index, " and in a scalar"));
  return stage(Indices(stage.rank()));
}

Shape broadcastShapes(OpBuilder& op, const Shape& left, const Shape& right) {
  const size_t rank = std::max(left.size(), right.size());
  const Shape first = joined(Shape(rank - left.size(), 1), left);
  const Shape second = joined(Shape(rank - right.size(), 1), right);
  Shape result;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Expr& a = first[axis];
    const Expr& b = second[axis];
    if (a == b || a == 1 || b == 1) {
      result.push_back(broadcast(a, b));
      continue;
    }
    const std::string message = concat("the shapes ", left, " and ", right, " must broadcast together");
    if (isCutFrom(a, b) || isCutFrom(b, a)) {
      op.require(-distance(a, b), message);
      result.push_back(isCutFrom(a, b) ? b : a);
    } else {
      result.push_back(broadcast(a, b));
      requireStretchable(op, a, result.back(), message);
      requireStretchable(op, b, result.back(), message);
    }
  }
  return result;
}

void requireBroadcastable(OpBuilder& op, const Shape& shape, const Shape& target) {
  const std::string message = concat("the shape ", shape, " must broadcast to ", target);
  if (shape.size() > target.size()) throw InvalidShapes(message);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    requireStretchable(op, shape[axis], target[target.size() - shape.size() + axis], message);
  }
}

Indices broadcastPosition(const Shape& shape, const Indices& position, const Shape& resultShape) {
  Indices source = sublist(position, resultShape.size() - shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& full = resultShape[resultShape.size() - shape.size() + axis];
    if (shape[axis] == 1) {
      source[axis] = 0;
    } else if (shape[axis] != full && !isCutFrom(shape[axis], full)) {
      source[axis] = min(source[axis], shape[axis] - 1);  // The dimension may be 1 at run time.
    }
  }
  return source;
}

Value loadBroadcast(const Stage& stage, const Indices& position, const Shape& resultShape) {
  return stage(broadcastPosition(stage.shape, position, resultShape));
}

Stage& mapElements(OpBuilder& op, ElementType type, const Stages& operands,
                   const std::function<Value(const Values&)>& function) {
  Shape shape;
  for (const Stage* operand : operands) shape = broadcastShapes(op, shape, operand->shape);
  return op.compute(type, shape, [&](const Indices& at) {
    Values elements;
    for (const Stage* operand : operands) elements.push_back(loadBroadcast(*operand, at, shape));
    return function(elements);
  });
}

const Stage& reshaped(OpBuilder& op, const Stage& stage, const Shape& shape) {
  if (shape == stage.shape)
    return stage;  // NOLINT(bugprone-return-const-ref-from-parameter): the program owns it
  return op.compute(stage.type, shape,
                    [&](const Indices& at) { return stage(unflatten(flatten(at, shape), stage.shape)); });
}

const Stage& castStage(OpBuilder& op, const Stage& stage, ElementType type) {
  return op.compute(type, stage.shape, [&](const Indices& at) { return cast(stage(at), type); });
}

Stage& reduceAxes(OpBuilder& op, ElementType type, const Shape& shape, const Axes& axes, Opcode combiner,
                  const StageBody& term, const std::function<Value(const Value&)>& finish) {
  return op.compute(type, put(shape, axes, Shape(axes.size(), 1)), [&](const Indices& at) {
    const Indices variables = op.program().indices(pick(shape, axes));
    const Value total = reduce(combiner, variables, term(put(at, axes, variables)));
    return finish ? finish(total) : total;
  });
}

Stage& meanOverAxes(OpBuilder& op, ElementType type, const Shape& shape, const Axes& axes,
                    const StageBody& term) {
  return reduceAxes(op, type, shape, axes, Opcode::Add, term,
                    [&](const Value& sum) { return sum / countAs(type, product(pick(shape, axes))); });
}

Value loadReduced(const Stage& reduced, const Indices& position) {
  Indices source = position;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (reduced.shape[axis] == 1) source[axis] = 0;
  }
  return reduced(source);
}

Value atPosition(OpBuilder& op, const Value& position, const Expr& dimension,
                 const std::function<Value(const Expr&)>& body) {
  const Expr variable = op.program().index(dimension);
  return lookup(position, variable, body(variable));
}

Value loadAlong(OpBuilder& op, const Stage& x, const Indices& at, size_t axis, const Value& position) {
  return atPosition(op, position, x.shape[axis],
                    [&](const Expr& index) { return x(replaced(at, axis, index)); });
}

Value loadAtOffset(OpBuilder& op, const Stage& x, const Indices& leading, const Value& offset) {
  const Shape rest = sublist(x.shape, leading.size());
  return atPosition(op, offset, product(rest),
                    [&](const Expr& place) { return x(joined(leading, unflatten(place, rest))); });
}

ElementType typeAttribute(const OpBuilder& op, const std::string& name, ElementType fallback) {
  const int64_t code = op.attributes().integer(name, 0);
  return code == 0 ? fallback : elementTypeOfCode(code);
}

void registerSlope(const std::string& type, const Gradient& slope) {
  registerGradient(type, [slope](Backward& b) { return b.unbroadcast(b.add("Mul", {b.dy, slope(b)})); });
}

Tensor* isExtreme(Backward& b, Tensor* x, Tensor* extreme) {
  return b.add("Or", {b.add("Equal", {x, extreme}), b.add("Not", {b.add("Equal", {x, x})})});
}

Value atDataIndex(OpBuilder& op, const Value& index, const Expr& dimension,
                  const std::function<Value(const Expr&)>& body) {
  if (index->opcode == Opcode::Constant && !isReal(index.type())) {
    const int64_t known = std::clamp(index->literal.integer(), -2 * Expr::largestSize, 2 * Expr::largestSize);
    const Expr position = known < 0 ? dimension + known : Expr(known);
    for (const Expr& margin : inside({position}, {dimension})) {
      op.require(margin,
                 concat("the index ", index->literal.integer(), " must be inside the dimension ", dimension));
    }
    return body(position);
  }
  const Value position = where(less(index, 0), index + countAs(index.type(), dimension), index);
  return atPosition(op, position, dimension, body);
}

}  // namespace kiln::ops
