// Differences between opsets. libonnx's converter is not used: it silently changes what Hardmax-11, Resize-10
// and Upsample-9 compute.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

inline constexpr int64_t oldestImportOpset = 7;

/// Whether the type has a definition, perhaps under a later name.
bool isImportable(const std::string& type);
/// Adds the operators that mean, at the canonical opset, what `spec` means at `opset`. Returns the outputs.
Tensors addUpgraded(Graph& graph, OpSpec spec, int64_t opset);

/// Respells `spec` for `opset` where that is needed and possible. The caller checks the result.
void downgrade(OpSpec& spec, int64_t opset);

/// Whether ONNX would infer another shape for the operator at this opset.
bool isMisreadAt(const Op& op, int64_t opset);

/// For the operators that kiln itself gives types which the source's opset may lack, and otherwise 0.
int64_t firstOpsetForTypesOf(const Op& op);

}  // namespace kiln
