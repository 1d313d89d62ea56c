// What lowering hands to the schedules: a stored stage, and what kind of computation it is.
#pragma once

#include <variant>

#include "lib/lower/analysis.h"

namespace kiln {

/// Each element is computed by itself, with at most one reduction that is no matmul.
struct Map {};
/// The body is a `scatter`, which updates a copy of its base.
struct Scatter {};
/// The body is a plugin's shader code.
struct PluginKernel {};

struct LoweredKernel {
  /// Decides the kind. Do so again after changing the stage's body.
  explicit LoweredKernel(Stage& stage);

  /// Null if the kernel is of another kind.
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }

  Stage* stage;
  /// It is `Statistics` only if computing each element by itself would repeat the reductions of its row.
  std::variant<Map, Contraction, Statistics, RowProducts, Attention, Scatter, PluginKernel> kind;
  Value reduction;  ///< the outermost, or null
};

}  // namespace kiln
