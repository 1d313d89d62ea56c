// A decomposition expresses an op in terms of other ops. It is used to export the op to an opset that lacks
// it, to differentiate it if it has no gradient rule, and to run it if it has no kernel.
#pragma once

#include <functional>

#include "kiln/ir/builder.h"

namespace kiln {

struct Decomposition {
  /// Returns the operator's outputs, or nothing if it has no decomposition with these attributes.
  std::function<Tensors(GraphBuilder&, const Op&)> build;
  /// The first opset in which an export can keep the op without decomposing it.
  int64_t wholeFromOpset = 0;
  /// The op's definition only infers shapes, so the op must be decomposed to run.
  bool hasNoKernel = false;
};

inline constexpr int64_t neverWhole = INT64_MAX;
/// The name of an attribute that marks an op made by a pattern, which the export must decompose at any opset.
inline constexpr const char* raisedMark = "raised";

void registerDecomposition(const std::string& type, Decomposition decomposition);

/// Decomposes the ops that `wanted` selects, in every graph, and repeats on the ops that result. Returns
/// whether any op was decomposed.
bool decompose(Ir& ir, const std::function<bool(const Op&, const Decomposition&)>& wanted);

}  // namespace kiln
