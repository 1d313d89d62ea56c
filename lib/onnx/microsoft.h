// onnxruntime's own operators for transformers. Each becomes standard operators, so the export is standard
// ONNX.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// With their domain, but for one that onnxruntime keeps in the standard domain.
Strings microsoftOperators();
bool isMicrosoftOperator(const std::string& type);
/// Returns the outputs, which have generated names.
Tensors addMicrosoftOperator(Graph& graph, const OpSpec& spec);

}  // namespace kiln
