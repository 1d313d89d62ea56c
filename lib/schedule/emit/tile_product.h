// A matmul that a workgroup computes together, with its operands passing through shared memory.
#pragma once

#include "lib/schedule/emit/tiles.h"

namespace kiln::codegen {

/// A position along the inner dimension, which is cut into slabs.
struct SlabStep {
  Expr slab;
  int64_t slabDepth;
  Expr step;
};

/// An operand's element, at an offset along one side of a tile. It is 0 beyond the inner dimension's end.
using TileOperand = std::function<Id(const Expr& offset, const SlabStep& at)>;

/// One of the tiles of `size` that cover `axes`.
struct TileOf {
  AxisGroup axes;
  Expr tile;
  int64_t size;
};

/// The operand that is `value` over `side` and `depth`, with the other variables as in `corner`.
inline TileOperand tileOperand(Emitter& emitter, const Value& value, const Point& corner, const TileOf& side,
                               const AxisGroup& depth) {
  return [=, &emitter](const Expr& offset, const SlabStep& at) {
    Point point = corner;
    bindTileElement(emitter.builder(), side.axes, side.tile, side.size, offset, point);
    point.activity = {};  // What is beyond the edge reaches no result that is stored.
    bindTileElement(emitter.builder(), depth, at.slab, at.slabDepth, at.step, point);
    return emitter.emitOrZero(value, point);
  };
}

/// The rows of a tile with the left operand, or its columns with the right one.
struct TileSide {
  int64_t each;  ///< how many of them one invocation has
  int64_t invocations;
  bool isContiguousInDepth;
  TileOperand element;
  /// For an operand of bytes, what to subtract from each at this offset. It is empty if that is 0.
  std::function<Id(const Expr& offset)> zeroPoint{};

  int64_t size() const { return each * invocations; }
};

struct TileResult {
  Expr row;
  Expr column;
  Id sum;
};
using TileResults = std::vector<TileResult>;

struct TileProduct {
  TileSide rows;
  TileSide columns;
  Value reduction;
  Expr depth;
  int64_t slabDepth;
  /// If the reduction is of integers, a step is a word of four bytes, and `depth` alone counts bytes.
  bool hasDotProducts = false;
};

// Both functions hand an invocation its results row by row, in one or more calls of `use`. They start and end
// with shared memory free for other uses.

/// If the workgroup has more invocations than the two sides need, they share out the inner dimension.
void multiplyByScalars(Emitter& emitter, const TileProduct& product,
                       const std::function<void(const TileResults&)>& use);
/// The operands are rounded to float16. The sides must take up the whole workgroup.
void multiplyByMatrices(Emitter& emitter, const TileProduct& product,
                        const std::function<void(const TileResults&)>& use);

/// Where an invocation's `element` is along a side. It has runs of up to four, spread out so that its
/// neighbours have the runs beside them.
inline Expr offsetAlong(const TileSide& side, const Expr& owner, const Expr& element) {
  const int64_t run = std::min<int64_t>(side.each, quad);
  return (floorDiv(element, run) * side.invocations + owner) * run + mod(element, run);
}

/// The same for a row of results. Matrices hand theirs over in turns, each of which has a row for everyone.
inline Expr rowOffset(const TileSide& rows, const Expr& owner, int64_t element, bool usesMatrices) {
  return usesMatrices ? element * rows.invocations + owner : offsetAlong(rows, owner, element);
}

}  // namespace kiln::codegen
