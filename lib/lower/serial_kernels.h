// Small kernels spend their time on being dispatched. So one workgroup runs several in one dispatch, kernel
// after kernel, with barriers in between. A shader has one result, so all that they write is in one pool.
#pragma once

#include "lib/lower/lowered_kernel.h"

namespace kiln {

struct SerialKernels {
  std::vector<LoweredKernel> kernels{};
  Expr operations{};
  Stage* pool = nullptr;  ///< of bytes
  /// Where each stage is in the pool, in its own elements.
  std::vector<std::pair<const Stage*, Expr>> starts{};

  /// Returns false if the kernel cannot share a shader with others.
  bool add(const LoweredKernel& kernel);
  /// The pool also holds `others`. It is empty in the runs where `isUsed` is 0.
  void layOutPool(Program& program, const std::string& kind, std::vector<const Stage*> others,
                  const Expr& isUsed);
  Expr startOf(const Stage& stage) const;
};

}  // namespace kiln
