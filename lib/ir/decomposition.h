// An operator in terms of others. That is how it is exported to an opset that lacks it, how it is
// differentiated if it has no gradient of its own, and how it runs if it has no kernel.
#pragma once

#include <functional>

#include "kiln/ir/builder.h"

namespace kiln {

struct Decomposition {
  /// Returns the operator's outputs, or nothing if it has no decomposition with these attributes.
  std::function<Tensors(GraphBuilder&, const Op&)> build;
  /// The first opset in which an export can keep the operator whole.
  int64_t wholeFromOpset = 0;
  /// The operator's definition gives shapes only.
  bool hasNoKernel = false;
};

inline constexpr int64_t neverWhole = INT64_MAX;
/// An attribute of an operator that a pattern made, and that the export must decompose at any opset.
inline constexpr const char* raisedMark = "raised";

void registerDecomposition(const std::string& type, Decomposition decomposition);

/// Decomposes the operators that `wanted` picks, in every graph, and then those among their parts.
/// Returns whether there were any.
bool decompose(Ir& ir, const std::function<bool(const Op&, const Decomposition&)>& wanted);

}  // namespace kiln
