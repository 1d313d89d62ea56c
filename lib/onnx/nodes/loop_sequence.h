// How a sequence passes through a Loop of unknown length, which can carry only tensors.
#pragma once

#include "kiln/ir/loop_builder.h"
#include "lib/onnx/nodes/node_importer.h"

namespace kiln {

/// A loop's values after its body, in the order that they will have among its outputs.
struct LoopResults {
  Tensors carried;
  Tensors stacked;
};

class LoopSequence {
 public:
  virtual ~LoopSequence() = default;

  /// What the body is given for the sequence.
  virtual Imported enter(LoopBuilder& loop) = 0;
  /// Takes what the body gives back. Returns false if the body must be imported again.
  virtual bool leave(LoopBuilder& loop, const Imported& result, LoopResults& results) = 0;
  /// The sequence after the loop, whose outputs are given in the same two groups.
  virtual Imported finish(GraphBuilder& builder, const LoopResults& outputs) const = 0;
};

/// For a body that only appends, in every trip. Nothing is copied from trip to trip if the elements have one
/// shape.
std::unique_ptr<LoopSequence> growingSequence(Imported initial);
/// For any other body. The whole sequence is carried, so appending copies it.
std::unique_ptr<LoopSequence> carriedSequence(GraphBuilder& outer, const Imported& initial);

}  // namespace kiln
