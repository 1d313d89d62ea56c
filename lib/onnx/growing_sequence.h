// A sequence that a Loop of unknown length appends to. Elements of one shape become a stacked output of the
// loop. Those that differ along an axis are flattened onto the end of a carried tensor.
#pragma once

#include "kiln/ir/loop_builder.h"
#include "kiln/onnx/node_importer.h"

namespace kiln {

/// A loop's values after its body, in the order that they will have among its outputs.
struct LoopResults {
  Tensors carried;
  Tensors stacked;
};

class GrowingSequence {
 public:
  explicit GrowingSequence(Imported initial);

  /// What the body is given for the sequence.
  Imported enter(LoopBuilder& loop);
  /// Takes what the body gives back. Returns false if the body must be imported again.
  bool leave(LoopBuilder& loop, const Imported& result, LoopResults& results);
  /// The sequence after the loop, whose outputs are given in the same two groups.
  Imported finish(GraphBuilder& builder, const LoopResults& outputs) const;

 private:
  SlicedSequence appended(GraphBuilder& builder, const LoopResults& outputs) const;

  Imported initial_;
  bool isAppendedTo_ = false;
  std::optional<int64_t> raggedAxis_;
  ElementType type_ = ElementType::Float32;
  Tensor* flat_ = nullptr;  ///< the carried tensor, inside the body
  size_t carriedPlace_ = 0;
  size_t stackedPlace_ = 0;
};

}  // namespace kiln
