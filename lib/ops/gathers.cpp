// Operators that read at positions given by data.
#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

void gather(OpBuilder& op) {
  const Stage& x = op.input(0);
  const Stage& indices = op.input(1);
  const size_t axis = toAxis(op.attributes().integer("axis", 0), x.rank());
  const size_t after = axis + indices.rank();
  const Shape shape = joined(joined(sublist(x.shape, 0, axis), indices.shape), sublist(x.shape, axis + 1));
  requireIndicesInRange(op, indices, {x.shape[axis]});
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
  requireIndicesInRange(op, indices, {x.shape[axis]});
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
    op.requireEqual(x.shape[axis], indices.shape[axis], "the batch dimensions of the data and the indices");
  requireIndicesInRange(op, indices, sublist(x.shape, batch, indexed));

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

void reverseSequences(OpBuilder& op) {
  const Stage& x = op.input(0, 2);
  const Axes axes =
      toAxes({op.attributes().integer("batch_axis", 1), op.attributes().integer("time_axis", 0)}, 2);
  const Stage& lengths = requireShape(op, 1, {x.shape[axes[0]]});
  op.output(x.type, x.shape, [&](const Indices& at) {
    const Value length = cast(lengths({at[axes[0]]}), ElementType::Int32);
    const Value time = asInt32(at[axes[1]]);
    return loadAlong(op, x, at, axes[1], where(less(time, length), length - 1 - time, time));
  });
}

WeightUses lookupTable(const Op& op) {
  const size_t last = op.input(0)->rank() - 1;
  const size_t axis = toAxis(op.attributes().integer("axis", 0), last + 1);
  return {{.input = 0, .channelAxis = axis, .depthAxis = axis == last ? last - 1 : last}};
}

Tensor* dimensionAlong(Backward& b, Tensor* tensor, int64_t axis) {
  return b.add("Gather", {b.shapeOf(tensor), wholeNumber(axis)});
}

/// Returns `shape` with one axis replaced by `dimension`, which is a list of one element.
Tensor* withDimension(Backward& b, Tensor* shape, int64_t axis, Tensor* dimension) {
  Tensor* before = b.add("Slice", {shape, Integers{0}, Integers{axis}});
  Tensor* after = b.add("Slice", {shape, Integers{axis + 1}, Integers{INT64_MAX}});
  return b.add("Concat", {before, dimension, after}, {{"axis", 0}});
}

/// Multiplies by a one-hot matrix, for opsets whose scatters cannot add. An infinity makes other sums NaN.
Tensor* addUpByMatMul(Backward& b, Tensor* values, int64_t axis, Tensor* indices) {
  Tensor* hits = b.add("Equal", {b.add("Unsqueeze", {indices, Integers{1}}), positionsAlong(b, b.x, axis)});
  Tensor* matrix = b.add("Cast", {hits}, toType(values->type()));
  Integers swapped = allAxes(values->rank());
  std::swap(swapped[axis], swapped.back());
  Tensor* sums = b.add("MatMul", {b.add("Transpose", {values}, {{"perm", swapped}}), matrix});
  return b.add("Transpose", {sums}, {{"perm", swapped}});
}

Tensor* wrappedIndices(Backward& b, int64_t axis) {
  Tensor* indices = b.add("Cast", {b.op.input(1)}, toType(ElementType::Int64));
  return b.add("Mod", {indices, dimensionAlong(b, b.x, axis)});
}

Tensor* gatherGradient(Backward& b) {
  const int64_t axis = positiveAxis(b.op.attributes().integer("axis", 0), b.x->rank());
  Tensor* indices = b.add("Reshape", {wrappedIndices(b, axis), Integers{-1}});
  Tensor* shape = withDimension(b, b.shapeOf(b.x), axis, b.shapeOf(indices));
  return putBackAt(b, b.add("Reshape", {b.dy, shape}, {{"allowzero", 1}}), axis, indices,
                   indices->shape()[0] != 1);
}

Tensor* gatherElementsGradient(Backward& b) {
  const int64_t rank = std::ssize(b.x->shape());
  const int64_t axis = positiveAxis(b.op.attributes().integer("axis", 0), rank);
  if (replaced(b.y->shape(), axis, 0) != replaced(b.x->shape(), axis, 0)) {
    throw InputError("its indices and its data must have the same shape, except along its axis");
  }
  Integers alongAxis(rank - axis, 1);
  alongAxis[0] = -1;
  Tensor* positions = b.add("Reshape", {positionsAlong(b, b.x, axis), alongAxis});
  Tensor* hits =
      b.add("Equal", {b.add("Unsqueeze", {wrappedIndices(b, axis), Integers{axis + 1}}), positions});
  Tensor* spread = b.add("Where", {hits, b.add("Unsqueeze", {b.dy, Integers{axis + 1}}), 0.0});
  return b.add("ReduceSum", {spread, Integers{axis}}, {{"keepdims", 0}});
}

}  // namespace

Tensor* positionsAlong(Backward& b, Tensor* tensor, int64_t axis) {
  return b.add("Range", {wholeNumber(0), dimensionAlong(b, tensor, axis), wholeNumber(1)});
}

Tensor* putBackAt(Backward& b, Tensor* values, int64_t axis, Tensor* indices, bool mayRepeat) {
  constexpr int64_t firstThatAdds = 16;
  if (mayRepeat && b.graph().getIr().rules().opset.value_or(firstThatAdds) < firstThatAdds)
    return addUpByMatMul(b, values, axis, indices);
  Integers alongAxis(values->rank() - axis, 1);
  alongAxis[0] = -1;
  Tensor* places = b.add("Expand", {b.add("Reshape", {indices, alongAxis}), b.shapeOf(values)});
  Tensor* terms = b.add("Cast", {values}, toType(arithmeticType(values->type())));
  Tensor* dimension = b.add("Gather", {b.shapeOf(b.x), Integers{axis}});
  Tensor* zeros = b.add("Expand", {b.scalar(terms, 0), withDimension(b, b.shapeOf(values), axis, dimension)});
  Attributes attributes{{"axis", axis}};
  if (mayRepeat) attributes["reduction"] = "add";
  return b.add("Cast", {b.add("ScatterElements", {zeros, places, terms}, attributes)},
               toType(values->type()));
}

void registerGathers() {
  registerOp("Gather", gather);
  registerOp("GatherElements", gatherElements);
  registerOp("GatherND", gatherTuples);
  registerOp("ReverseSequence", reverseSequences);

  registerProperties({"Gather", "GatherElements", "GatherND"}, {MovesData});
  registerProperties({"Gather"}, {Float16Layer, CarriesErrors, KeepsSignOfZero});
  registerWeights({"Gather"}, lookupTable);
  registerGradient("Gather", gatherGradient);
  registerGradient("GatherElements", gatherElementsGradient);
}

}  // namespace kiln::ops
