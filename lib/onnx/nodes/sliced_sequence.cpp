#include "lib/onnx/nodes/sliced_sequence.h"

#include <utility>

namespace kiln {
namespace {

Tensor* concatenate(GraphBuilder& b, const std::vector<Source>& parts, int64_t axis = 0) {
  return b.add("Concat", parts, {{"axis", axis}});
}

/// PyTorch splits into single rows by a list of ones.
bool isAllOnes(const Tensor* tensor) {
  const Op* op = tensor->producer();
  return op && op->type() == "ConstantOfShape" && op->attributes().contains("value") &&
         op->attributes().get<Array>("value").realAt(0) == 1;
}

Tensor* lengthsOf(GraphBuilder& b, const SlicedSequence& sequence) {
  if (sequence.lengths) return sequence.lengths;
  return b.add("Expand", {Integers{1}, dimensionsOf(b, sequence.data, sequence.axis, sequence.axis + 1)});
}

/// The elements along a new first axis.
Tensor* stacked(GraphBuilder& b, const SlicedSequence& sequence) {
  const auto& [data, axis, lengths, keepsAxis] = sequence;
  if (!lengths)
    return moveAxis(b, keepsAxis ? b.add("Unsqueeze", {data, Integers{axis + 1}}) : data, axis, 0);
  Tensor* count = b.add("Shape", {lengths});
  Tensor* each = b.add("Div", {dimensionsOf(b, data, axis, axis + 1), b.add("Max", {count, 1.0})});
  Tensor* areEqual =
      b.add("Equal", {b.add("ReduceSum", {b.add("Abs", {b.add("Sub", {lengths, each})})}), 0.0});
  Tensor* checked =
      b.add("Require", {data, areEqual},
            {{"message", concat("the elements of its sequence must not differ along axis ", axis)}});
  Tensor* shape =
      concatenate(b, {dimensionsOf(b, data, 0, axis), count, each, dimensionsOf(b, data, axis + 1)});
  return moveAxis(b, b.add("Reshape", {checked, shape}, {{"allowzero", 1}}), axis, 0);
}

/// A sequence that started empty has no other dimensions until its first element, `next`, gives them.
Tensor* dataToExtend(GraphBuilder& b, const SlicedSequence& sequence, Tensor* next) {
  const int64_t axis = sequence.axis;
  if (sequence.data->rank() != next->rank() || provablyLess(0, sequence.data->shape()[axis]) ||
      replaced(sequence.data->shape(), axis, 0) == replaced(next->shape(), axis, 0))
    return sequence.data;
  Tensor* isEmpty = b.add("Equal", {dimensionsOf(b, sequence.data, axis, axis + 1), 0.0});
  Tensor* emptyShape =
      concatenate(b, {dimensionsOf(b, next, 0, axis), Integers{0}, dimensionsOf(b, next, axis + 1)});
  Tensor* shape = b.add("Where", {isEmpty, emptyShape, b.add("Shape", {sequence.data})});
  return b.add("Reshape", {sequence.data, shape}, {{"allowzero", 1}});
}

}  // namespace

Tensor* mergeWithNextAxis(GraphBuilder& builder, Tensor* tensor, int64_t axis) {
  Tensor* merged = builder.add("ReduceProd", {dimensionsOf(builder, tensor, axis, axis + 2)});
  Tensor* shape = concatenate(
      builder, {dimensionsOf(builder, tensor, 0, axis), merged, dimensionsOf(builder, tensor, axis + 2)});
  return builder.add("Reshape", {tensor, shape}, {{"allowzero", 1}});
}

SlicedSequence slicesOf(GraphBuilder& builder, Tensor* data, int64_t axis, Tensor* split, bool keepsAxis) {
  if (!split) return {data, axis, nullptr, keepsAxis};
  if (split->rank() == 0 ? isFilledWith(split, 1) : isAllOnes(split)) return {data, axis};
  Tensor* lengths = builder.add("Cast", {split}, toType(ElementType::Int64));
  if (split->rank() > 0) return {data, axis, lengths};
  Tensor* total = dimensionOf(builder, data, axis);
  Tensor* starts = builder.add("Range", {wholeNumber(0), total, lengths});
  return {data, axis, builder.add("Min", {lengths, builder.add("Sub", {total, starts})})};
}

SlicedSequence SlicedSequence::empty(Graph& graph, const SequenceLayout& layout) {
  return {graph.addWeight(Array(layout.type, Integers(layout.rank), Buffer())), layout.axis, nullptr,
          layout.keepsAxis};
}

SlicedSequence SlicedSequence::withLengths(GraphBuilder& builder) const {
  return {data, axis, keepsAxis ? lengthsOf(builder, *this) : nullptr, keepsAxis};
}

SlicedSequence SlicedSequence::holding(GraphBuilder& builder, Tensor* element) const {
  if (!keepsAxis) return {builder.add("Unsqueeze", {element, Integers{axis}}), axis, nullptr, false};
  return {element, axis, dimensionsOf(builder, element, axis, axis + 1)};
}

SlicedSequence SlicedSequence::followedBy(GraphBuilder& builder, const SlicedSequence& other) const {
  return {concatenate(builder, {dataToExtend(builder, *this, other.data), other.data}, axis), axis,
          keepsAxis ? concatenate(builder, {lengthsOf(builder, *this), lengthsOf(builder, other)}) : nullptr,
          keepsAxis};
}

Tensor* SlicedSequence::length(GraphBuilder& builder) const {
  return lengths ? dimensionOf(builder, lengths, 0) : dimensionOf(builder, data, axis);
}

Tensor* SlicedSequence::at(GraphBuilder& builder, Tensor* position) const {
  Tensor* index = builder.add("Reshape", {position, keepsAxis ? Integers{1} : Integers{}});
  if (!lengths) return builder.add("Gather", {data, index}, {{"axis", axis}});
  Tensor* end = builder.add("Gather", {builder.add("CumSum", {lengths, wholeNumber(0)}), index});
  Tensor* start = builder.add("Sub", {end, builder.add("Gather", {lengths, index})});
  return builder.add("Slice", {data, start, end, Integers{axis}});
}

Tensor* SlicedSequence::joined(GraphBuilder& builder, int64_t along, bool isNewAxis) const {
  const size_t rank = data->rank() - (keepsAxis ? 0 : 1) + (isNewAxis ? 1 : 0);
  const int64_t target = positiveAxis(along, rank);
  if (target < 0 || std::cmp_greater_equal(target, rank))
    throw InputError("axis ", along, " is out of range for rank ", rank);
  if (keepsAxis && !isNewAxis && target == axis) return data;
  Tensor* all = moveAxis(builder, stacked(builder, *this), 0, target);
  return isNewAxis ? all : mergeWithNextAxis(builder, all, target);
}

}  // namespace kiln
