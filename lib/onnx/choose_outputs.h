#pragma once

#include <onnx/onnx_pb.h>

#include "kiln/ir/attributes.h"

namespace kiln {

/// Does --checkpoints and --remove_outputs. It comes before the import, so that a model converts even if the
/// nodes that are dropped would not. Throws UsageError.
void chooseOutputs(onnx::GraphProto& graph, const Strings& added, const Strings& removed);

}  // namespace kiln
