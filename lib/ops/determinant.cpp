// Gaussian elimination with partial pivoting, one pass for each column.
#include "lib/ops/passes.h"

namespace kiln::ops {
namespace {

using enum Opcode;

Stages eliminateColumn(OpBuilder& op, const Stage& matrix, const Stage& determinant, const Expr& column) {
  const Shape columnShape = sublist(matrix.shape, 0, 2);
  const Value none = asInt32(Expr::largestSize);
  const StageBody magnitude = [&](const Indices& at) {
    return guard({at[1] - column}, abs(matrix({at[0], at[1], column})), number(matrix.type, -1));
  };
  const Stage& greatest = reduceAxes(op, matrix.type, columnShape, {1}, Max, magnitude);
  const Stage& pivotRow = reduceAxes(op, ElementType::Int32, columnShape, {1}, Min, [&](const Indices& at) {
    const Value size = magnitude(at);
    return select(either(equal(size, loadReduced(greatest, at)), apply(IsNan, size)), asInt32(at[1]), none);
  });
  const auto fromRow = [&](const Expr& item, const Value& row, const Expr& place) {
    return loadAlong(op, matrix, {item, 0, place}, 1, row);
  };
  // Only the rows below the pivot's new place are read again.
  const Stage& eliminated = op.compute(matrix.type, matrix.shape, [&](const Indices& at) {
    const Value chosen = pivotRow({at[0], 0});
    const Value row = select(equal(asInt32(at[1]), chosen), asInt32(column), asInt32(at[1]));
    const Value pivot = fromRow(at[0], chosen, column);
    return fromRow(at[0], row, at[2]) -
           where(equal(pivot, 0), 0, fromRow(at[0], row, column) / pivot) * fromRow(at[0], chosen, at[2]);
  });
  return {&eliminated, &op.compute(matrix.type, determinant.shape, [&](const Indices& at) {
            const Value chosen = pivotRow({at[0], 0});
            const Value next = determinant(at) * fromRow(at[0], chosen, column);
            return select(equal(chosen, asInt32(column)), next, -next);
          })};
}

}  // namespace

void registerDeterminant() {
  registerOp("Det", [](OpBuilder& op) {
    const Stage& x = op.input(0, 2);
    const Shape batch = sublist(x.shape, 0, x.rank() - 2);
    const Expr order = op.requireEqual(x.shape[x.rank() - 2], x.shape.back(), "its rows and its columns");
    const ElementType wide = arithmeticType(x.type);
    const Stage& matrices = op.compute(wide, {product(batch), order, order}, [&](const Indices& at) {
      return x(joined(unflatten(at[0], batch), {at[1], at[2]}));
    });
    const Stage& ones = op.compute(wide, {product(batch)}, [&](const Indices&) { return number(wide, 1); });
    const Stages last = repeat(op, {&matrices, &ones}, order, [&](const Stages& states, const Expr& column) {
      return eliminateColumn(op, *states[0], *states[1], column);
    });
    op.output(x.type, batch, [&](const Indices& at) { return (*last[1])({flatten(at, batch)}); });
  });
}

}  // namespace kiln::ops
