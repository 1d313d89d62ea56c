#pragma once

#include "kiln/kernel/value.h"

namespace kiln {

/// Evaluates a unary or binary opcode on the host. `type` is the type of the operands.
Scalar applyToScalars(Opcode opcode, ElementType type, Scalar left, Scalar right);

}  // namespace kiln
