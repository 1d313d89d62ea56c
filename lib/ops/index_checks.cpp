// Kernels cannot report an index that is out of range. But many indices follow from sizes alone, such as the
// positions at which a decoder reads its mask, and the host can check those before a run.
#include <algorithm>
#include <set>

#include "kiln/kernel/symbolic.h"
#include "lib/ops/common.h"

namespace kiln::ops {
namespace {

/// Indices that are built from ranges have their extremes at the corners of their tensor.
std::vector<Indices> cornersOf(const Shape& shape) {
  constexpr size_t mostCorners = 32;
  std::vector<Indices> corners{{}};
  for (const Expr& dimension : shape) {
    const size_t count = corners.size();
    if (dimension != 1 && count < mostCorners) {
      for (size_t i = 0; i < count; ++i) corners.push_back(joined(corners[i], {0}));
    }
    for (size_t i = 0; i < count; ++i) corners[i].push_back(dimension - 1);
  }
  return corners;
}

/// Some of the indices into axis `axis` of `count`. Each is a real element, so checking it cannot fail a
/// valid run.
std::set<Expr> extremeIndices(const Stage& indices, int64_t axis, int64_t count) {
  std::set<Expr> extremes;
  if (indices.data) {
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (int64_t i = axis; i < indices.data->size(); i += count) {
      const int64_t index =
          std::clamp(indices.data->at(i).integer(), -2 * Expr::largestSize, 2 * Expr::largestSize);
      lowest = std::min(lowest, index);
      highest = std::max(highest, index);
    }
    return {lowest, highest};
  }
  // A longer computation is most likely one on data.
  constexpr int64_t mostSteps = 256;
  for (const Indices& corner : cornersOf(sublist(indices.shape, 0, indices.rank() - (count > 1 ? 1 : 0)))) {
    if (const auto index =
            evaluateSymbolically(indices, count > 1 ? joined(corner, {axis}) : corner, mostSteps))
      extremes.insert(*index);
  }
  return extremes;
}

}  // namespace

void requireIndicesInRange(OpBuilder& op, const Stage& indices, const Shape& dimensions) {
  Expr hasAny = 1;
  for (const Expr& dimension : indices.shape) hasAny = min(hasAny, dimension);
  if (hasAny == 0 || isReal(indices.type)) return;
  for (int64_t axis = 0; axis < std::ssize(dimensions); ++axis) {
    const Expr& dimension = dimensions[axis];
    for (const Expr& index : extremeIndices(indices, axis, std::ssize(dimensions))) {
      for (const Expr& margin : {dimension - 1 - index, dimension + index}) {
        if (!provablyNonNegative(margin))
          op.require(hasAny * margin,
                     concat("the index ", index, " must be inside the dimension ", dimension));
      }
    }
  }
}

}  // namespace kiln::ops
