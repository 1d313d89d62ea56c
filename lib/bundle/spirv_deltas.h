// An unrolled loop repeats its instructions with ever higher ids, which deflate finds no repetition in. So
// each operand can be stored as its difference from that of the last instruction with the same opcode and
// length.
#pragma once

#include "kiln/support/buffer.h"

namespace kiln {

/// Each of these undoes the other, whatever the bytes are.
Buffer toDeltas(const Buffer& spirv);
Buffer fromDeltas(const Buffer& deltas);

}  // namespace kiln
