#pragma once

#include <functional>

#include "bindings/onnxruntime/onnxruntime.h"

namespace kiln::provider {

/// Returns the groups of nodes that kiln takes. `options` are those of kiln_compile. `onRefusal` is given
/// each other node, and the reason.
std::vector<Nodes> findSupportedGroups(
    Ort::ConstGraph graph, const std::string& options,
    const std::function<void(Ort::ConstNode, const std::string&)>& onRefusal);

}  // namespace kiln::provider
