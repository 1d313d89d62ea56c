// Converts operators from a model's opset to the canonical one. libonnx's converter is not used, because it
// silently changes what Hardmax-11, Resize-10 and Upsample-9 compute.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

inline constexpr int64_t oldestImportOpset = 7;

/// Whether the type has a definition, perhaps under a later name.
bool isImportable(const std::string& type);
/// Adds the operators that mean, at the canonical opset, what `spec` means at `opset`. Returns the outputs.
Tensors addUpgraded(Graph& graph, OpSpec spec, int64_t opset);

/// The opset from which a reduction takes its axes as an input, or 0 for other operators.
int64_t axesBecameInput(const std::string& type);

/// Converts an attribute that is a number, a list of numbers or a tensor. Throws InputError for strings.
Array toArray(const Attribute& attribute);

}  // namespace kiln
