// Operators whose elements follow from shapes and positions.
#include <algorithm>

#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

void shapeOf(OpBuilder& op) {
  const Shape& whole = op.input(0).shape;
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t value = op.attributes().integer(name, fallback);
    return std::clamp<int64_t>(value < 0 ? value + std::ssize(whole) : value, 0, std::ssize(whole));
  };
  const Shape extents = sublist(whole, bound("start", 0), bound("end", std::ssize(whole)));
  op.output(ElementType::Int64, {std::ssize(extents)},
            [&](const Indices& at) { return elementOf(extents, at[0]); });
}

void sizeOf(OpBuilder& op) {
  op.output(ElementType::Int64, {}, [&](const Indices&) { return indexValue(product(op.input(0).shape)); });
}

void constantOfShape(OpBuilder& op) {
  const Array fill = op.attributes().contains("value") ? op.attributes().get<Array>("value")
                                                       : Array::ofReals(ElementType::Float32, {}, {0});
  expectCount(fill.size(), 1, "values");
  op.output(fill.type(), op.sizes(0), [&](const Indices&) { return literal(fill.type(), fill.at(0)); });
}

void eyeLike(OpBuilder& op) {
  const Stage& x = op.input(0, 2, 2);
  const ElementType type = elementTypeOfCode(op.attributes().integer("dtype", static_cast<int64_t>(x.type)));
  op.output(type, x.shape, [&](const Indices& at) {
    return cast(equal(indexValue(at[1] - at[0]), indexValue(op.attributes().integer("k", 0))), type);
  });
}

void oneHot(OpBuilder& op) {
  const Stage& indices = op.input(0);
  const Stage& values = op.input(2, 1, 1);
  op.requireEqual(values.shape[0], 2, "the lengths of its values and of [off_value, on_value]");
  scalarInput(op, 1);
  const Expr depth = isReal(op.input(1).type) ? Expr(op.constant(1).integers()[0]) : op.sizes(1)[0];
  const size_t axis = toAxis(op.attributes().integer("axis", -1), indices.rank() + 1);
  const Shape shape = joined(joined(sublist(indices.shape, 0, axis), {depth}), sublist(indices.shape, axis));
  op.output(values.type, shape, [&](const Indices& at) {
    const Value index =
        cast(indices(joined(sublist(at, 0, axis), sublist(at, axis + 1))), ElementType::Int64);
    const Value hot = where(less(index, 0), index + indexValue(depth), index);
    return select(equal(hot, indexValue(at[axis])), values({1}), values({0}));
  });
}

}  // namespace

void registerGenerators() {
  registerOp("ConstantOfShape", constantOfShape);
  registerOp("EyeLike", eyeLike);
  registerOp("OneHot", oneHot);
  registerOp("Shape", shapeOf);
  registerOp("Size", sizeOf);
  registerProperties({"Shape", "Size"}, {ReadsOnlyShape});
}

}  // namespace kiln::ops
