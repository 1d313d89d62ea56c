// Lists of expressions: the shape of a tensor, and a position in one.
#pragma once

#include "kiln/expr/expr.h"

namespace kiln {

using Shape = std::vector<Expr>;
using Indices = std::vector<Expr>;

/// Something that the sizes must satisfy, checked before a model runs.
struct Requirement {
  Expr nonNegative;
  std::string message;
};

/// A size that becomes known only while a model runs, such as how many elements are not zero. Its name starts
/// with a mark that no input's size has. With two marks it starts at 0, and lasts from one run to the next.
inline constexpr char lateMark = '#';
bool mentionsLateSize(const Expr& expr);

Expr product(const Shape& shape);
bool isStatic(const Shape& shape);
Shape toShape(const std::vector<int64_t>& extents);
/// Every size in `shape` must have a value.
std::vector<int64_t> evaluate(const Shape& shape, const SizeValues& sizes = {});

/// Whether `cut` is min(`whole`, n) with n above 1, as a slice of a table of positions is. Such an extent is
/// 1 only when `whole` is, so the two broadcast only if they are equal.
bool isCutFrom(const Expr& cut, const Expr& whole);

/// The row-major offset of a position, and back.
Expr flatten(const Indices& position, const Shape& shape);
Indices unflatten(const Expr& offset, const Shape& shape);

/// The elements from `first` up to, but not including, `last`.
std::vector<Expr> sublist(const std::vector<Expr>& list, size_t first, size_t last = SIZE_MAX);
std::vector<Expr> joined(std::vector<Expr> first, const std::vector<Expr>& second);
std::vector<Expr> replaced(std::vector<Expr> list, size_t position, const Expr& value);

/// The extents of index variables.
Shape extentsOf(const Indices& variables);
void bindIndices(Bindings& bindings, const Indices& variables, const Indices& values);
Indices substitute(const Indices& indices, const Bindings& bindings);

}  // namespace kiln
