#pragma once

#include "kiln/kernel/value.h"

namespace kiln {

/// What a one- or two-operand opcode means, on the host. `type` is that of the operands.
Scalar applyToScalars(Opcode opcode, ElementType type, Scalar left, Scalar right);

}  // namespace kiln
