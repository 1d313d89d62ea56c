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

Expr product(const Shape& shape);
bool isStatic(const Shape& shape);
Shape toShape(const std::vector<int64_t>& extents);
/// Every size in `shape` must have a value.
std::vector<int64_t> evaluate(const Shape& shape, const SizeValues& sizes = {});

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
