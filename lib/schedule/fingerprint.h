// What two kernels have in common when the same shader can run both.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln::codegen {

/// Everything but labels, the names of variables, and what the tensors hold.
std::string fingerprint(const Stage& kernel);
/// A short form, by which tuning files know a kernel.
std::string tuningKey(const Stage& kernel);

}  // namespace kiln::codegen
