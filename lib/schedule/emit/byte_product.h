// A matmul of 8-bit integers, as in a model that arrives quantised. Four steps of an operand share a word,
// which a GPU multiplies by another in one instruction.
#pragma once

#include "lib/lower/analysis.h"
#include "lib/schedule/emit/tile_product.h"

namespace kiln::codegen {

/// Whether both operands are bytes, less zero points that are the same all through the depth.
bool multipliesBytes(const Contraction& contraction);

/// Makes an operand over `side`, whose steps are words, and gives it its zero points.
void setByteOperand(Emitter& emitter, const Value& value, const Point& corner, const TileOf& side,
                    const AxisGroup& depth, TileSide& result);

/// Adds the products of the signed bytes of two words to `sum`.
void addDotProduct(Builder& b, Variable sum, Id left, Id right, bool hasInstruction);

}  // namespace kiln::codegen
