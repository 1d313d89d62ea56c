// Lists of expressions: the shape of a tensor, and a position in one.
#pragma once

#include "kiln/expr/expr.h"

namespace kiln {

using Shape = std::vector<Expr>;
using Indices = std::vector<Expr>;

/// A condition on the sizes, `nonNegative >= 0`, that is checked before a model runs.
struct Requirement {
  Expr nonNegative;
  std::string message;
};

/// The prefix that names a data-dependent dimension (a "late size"): one known only while the model runs,
/// such as the number of nonzero elements. No input's size has this prefix. A size whose name has it twice
/// starts at 0 and keeps its value from one run to the next.
inline constexpr char lateMark = '#';
/// Whether `expr` uses a data-dependent dimension.
bool mentionsLateSize(const Expr& expr);

Expr product(const Shape& shape);
bool isStatic(const Shape& shape);
Shape toShape(const std::vector<int64_t>& extents);
/// Every size in `shape` must have a value.
std::vector<int64_t> evaluate(const Shape& shape, const SizeValues& sizes = {});

/// Whether `cut` is min(`whole`, n) with n above 1, like the length of a slice of a position-embedding table.
/// Such a dimension is 1 only when `whole` is, so the two broadcast only if they are equal.
bool isCutFrom(const Expr& cut, const Expr& whole);

/// Converts a position to its row-major offset, and back.
Expr flatten(const Indices& position, const Shape& shape);
Indices unflatten(const Expr& offset, const Shape& shape);

/// The elements from `first` up to, but not including, `last`.
std::vector<Expr> sublist(const std::vector<Expr>& list, size_t first, size_t last = SIZE_MAX);
std::vector<Expr> joined(std::vector<Expr> first, const std::vector<Expr>& second);
std::vector<Expr> replaced(std::vector<Expr> list, size_t position, const Expr& value);

/// The size of the dimension that each index variable ranges over.
Shape extentsOf(const Indices& variables);
void bindIndices(Bindings& bindings, const Indices& variables, const Indices& values);
Indices substitute(const Indices& indices, const Bindings& bindings);

}  // namespace kiln
