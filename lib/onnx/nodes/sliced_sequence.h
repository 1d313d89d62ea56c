// A sequence whose length is known only when the model runs. It is held as one tensor, whose consecutive
// slices along an axis are the elements.
#pragma once

#include "lib/ops/graph_helpers.h"

namespace kiln {

/// What two sequences must share to be joined, or to take each other's place. See `SlicedSequence`.
struct SequenceLayout {
  ElementType type;
  size_t rank;  ///< of the data
  int64_t axis;
  bool keepsAxis;

  bool operator==(const SequenceLayout&) const = default;
};

struct SlicedSequence {
  Tensor* data = nullptr;
  int64_t axis = 0;
  /// How long each element is along the axis. If this is null they are all 1 long.
  Tensor* lengths = nullptr;
  /// False if the elements are stacked, so that they do not have the axis.
  bool keepsAxis = true;

  static SlicedSequence empty(Graph& graph, const SequenceLayout& layout);
  SequenceLayout layout() const { return {data->type(), data->rank(), axis, keepsAxis}; }
  /// Returns a copy with explicit `lengths`, if the layout allows them.
  SlicedSequence withLengths(GraphBuilder& builder) const;

  /// The sequence of one tensor, laid out like this one.
  SlicedSequence holding(GraphBuilder& builder, Tensor* element) const;
  /// `other` must be laid out like this one.
  SlicedSequence followedBy(GraphBuilder& builder, const SlicedSequence& other) const;

  Tensor* length(GraphBuilder& builder) const;
  Tensor* at(GraphBuilder& builder, Tensor* position) const;
  /// Implements ConcatFromSequence.
  Tensor* joined(GraphBuilder& builder, int64_t along, bool isNewAxis) const;
};

/// Implements SplitToSequence. `split` may be null.
SlicedSequence slicesOf(GraphBuilder& builder, Tensor* data, int64_t axis, Tensor* split, bool keepsAxis);

/// Merges `axis` and the next axis into one.
Tensor* mergeWithNextAxis(GraphBuilder& builder, Tensor* tensor, int64_t axis);

}  // namespace kiln
