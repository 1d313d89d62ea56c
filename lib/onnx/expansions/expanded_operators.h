// Operators that kiln takes by writing them as standard ones: onnxruntime's own, those of ai.onnx.ml, and
// those that ONNX has withdrawn. So the export is standard ONNX.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// With their domains, unless that is the standard one.
Strings expandedOperators();
/// `opset` is that of the standard domain.
bool isExpandedOperator(const std::string& type, int64_t opset);
/// Throws InputError for an attribute, or a value of one, that kiln would otherwise ignore.
void expectKnownAttributes(const std::string& type, const Attributes& attributes);
/// Returns the outputs, which have generated names.
Tensors addExpandedOperator(Graph& graph, const OpSpec& spec, const Strings& stateInputs = {});

}  // namespace kiln
