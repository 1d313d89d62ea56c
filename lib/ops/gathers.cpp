// Operators that read at positions given by data.
#include "kiln/ops/common.h"

namespace kiln::ops {
namespace {

void gather(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& indices = op.input(1);
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  const size_t after = axis + indices.rank();
  const Shape shape = joined(joined(sublist(x.shape, 0, axis), indices.shape), sublist(x.shape, axis + 1));
  op.output(x.type, shape, [&](const Indices& at) {
    return atDataIndex(op, indices(sublist(at, axis, after)), x.shape[axis], [&](const Expr& index) {
      return x(joined(joined(sublist(at, 0, axis), {index}), sublist(at, after)));
    });
  });
}

void gatherElements(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& indices = op.input(1, x.rank(), x.rank());
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  for (size_t other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    op.require(x.shape[other] - indices.shape[other],
               concat("the indices ", indices.shape, " must fit inside the data ", x.shape));
  }
  op.output(x.type, indices.shape, [&](const Indices& at) {
    return atDataIndex(op, indices(at), x.shape[axis],
                       [&](const Expr& index) { return x(replaced(at, axis, index)); });
  });
}

void gatherTuples(OpBuilder& op) {
  const Stage& x = op.input(0, 1);
  const Stage& indices = op.input(1, 1);
  const size_t tupleAxis = indices.rank() - 1;
  const size_t batch = toAxis(op.attributes().integer("batch_dims", 0), std::min(x.rank(), indices.rank()));
  const Expr& length = indices.shape.back();
  if (!length.isConstant() || batch + length.constant() > x.rank()) {
    throw InputError("indices of shape ", indices.shape, " do not fit data of shape ", x.shape);
  }
  const size_t indexed = batch + length.constant();
  for (size_t axis = 0; axis < batch; ++axis)
    op.requireEqual(x.shape[axis], indices.shape[axis], "the batch extents");

  op.output(x.type, joined(sublist(indices.shape, 0, tupleAxis), sublist(x.shape, indexed)),
            [&](const Indices& at) {
              const StageBody extend = [&](const Indices& source) {
                if (source.size() == indexed) return x(joined(source, sublist(at, tupleAxis)));
                const Value index =
                    indices(joined(sublist(at, 0, tupleAxis), {static_cast<int64_t>(source.size() - batch)}));
                return atDataIndex(op, index, x.shape[source.size()],
                                   [&](const Expr& next) { return extend(joined(source, {next})); });
              };
              return extend(sublist(at, 0, batch));
            });
}

}  // namespace

void registerGathers() {
  registerOp("Gather", gather);
  registerOp("GatherElements", gatherElements);
  registerOp("GatherND", gatherTuples);
}

}  // namespace kiln::ops
