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

  /// Returns the value that the body receives for the sequence.
  virtual Imported enter(LoopBuilder& loop) = 0;
  /// Takes what the body gives back. Returns false if the body must be imported again.
  virtual bool leave(LoopBuilder& loop, const Imported& result, LoopResults& results) = 0;
  /// Returns the sequence after the loop, given the loop's carried and stacked outputs.
  virtual Imported finish(GraphBuilder& builder, const LoopResults& outputs) const = 0;
};

/// Handles a body that only appends, in every iteration. Elements that share one shape are never copied.
std::unique_ptr<LoopSequence> growingSequence(Imported initial);
/// Handles any other body. The whole sequence is carried, so appending copies it.
std::unique_ptr<LoopSequence> carriedSequence(GraphBuilder& outer, const Imported& initial);

}  // namespace kiln
