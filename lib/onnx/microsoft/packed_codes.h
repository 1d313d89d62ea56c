// The integer codes that onnxruntime packs into bytes, from the low bits up. Each row starts a new byte.
#pragma once

#include "lib/onnx/expansions/expansion.h"

namespace kiln {

/// Throws UnknownOperand if the input is not a constant.
const Array& constantInput(const NodeExpansion& b, size_t index);

/// Throws InputError unless codes of that many bits can be unpacked.
void expectCodeBits(int64_t bits);
/// Fills `shape` with equally many codes from the start of each of `rows` rows.
Array unpackRows(const Array& packed, int64_t rows, const Integers& shape, int64_t bits);
/// The first `count` codes of each of `rows` rows, as [count, rows].
Array unpackTransposed(const Array& packed, int64_t rows, int64_t count, int64_t bits);
/// The zero points of codes that come with none.
Array middleCodes(const Integers& shape, int64_t bits);

}  // namespace kiln
