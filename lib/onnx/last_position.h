// Implements --last_position. It only picks that position, and fusion then leaves the others uncomputed.
#pragma once

#include <onnx/onnx_pb.h>

#include "kiln/ir/ir.h"

namespace kiln {

/// The name that each changed output should have, by its position.
using OutputNames = std::map<size_t, std::string>;

/// Cuts each of the `outputs` down to the last position of its last axis but one. Throws UsageError.
OutputNames keepLastPositions(onnx::GraphProto& graph, const Strings& outputs);
/// Call this once the graph is imported.
void restoreOutputNames(Graph& graph, const OutputNames& names);

}  // namespace kiln
