// A GPU spends much of a decoder's token on waiting between small dispatches. So in a run with few rows, a
// matmul computes the norm before it and the matmul that gates it, and attention rotates its own query. With
// many rows that would repeat too much work, so the plan keeps the separate kernels too.
#pragma once

#include "lib/lower/lowered_kernel.h"
#include "lib/plan/target.h"

namespace kiln {

struct LoweredModel;

/// What takes the place of a kernel, in those runs in which `isUsed` is 1 and not 0.
struct FewRowsForm {
  Expr isUsed;
  /// The kernels that it then computes itself, each before those that it loads. If there are none, nothing
  /// takes its place, since it is itself a part of others.
  std::vector<const Stage*> parts;
};

/// By kernel. Layouts must be final.
std::map<const Stage*, FewRowsForm> findFewRowsForms(const LoweredModel& model, const Target& target);

/// A stage in the memory of `kernel` that computes it together with its `parts`. Pack the weights of all of
/// them first, so that both forms share those.
Stage& fuseParts(const Stage& kernel, const std::vector<const Stage*>& parts, Program& program);

}  // namespace kiln
