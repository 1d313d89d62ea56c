// WGSL accepts a barrier only where its compiler can prove that all invocations of a workgroup arrive. It
// cannot prove that of a condition that comes from writable memory, though the schedules make sure of it.
#pragma once

#include "lib/shader/shader.h"

namespace kiln::webgpu {

/// Returns each `If` and `Loop` that decides whether a barrier runs, by an operand that WGSL may take to
/// differ between invocations.
std::set<const shader::Instruction*> findUnprovenBranches(const shader::Shader& shader);

}  // namespace kiln::webgpu
