// A kernel that reads more tensors than the target can bind reads the smallest of them from shared buffers.
#pragma once

#include "lib/lower/lower.h"

namespace kiln::codegen {

struct PoolPlace {
  const Stage* pool;  ///< of bytes
  Expr start;         ///< in the elements of the stage that is there
};

/// Constants are joined when compiling. The others must be copied to their pool before the kernel runs.
using Pooled = std::vector<std::pair<const Stage*, PoolPlace>>;

Pooled poolSources(const Stage& kernel, const Target& target, Program& program);

}  // namespace kiln::codegen
