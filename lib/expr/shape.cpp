#include "kiln/expr/shape.h"

#include <algorithm>

namespace kiln {

bool mentionsLateSize(const Expr& expr) {
  bool found = false;
  forEachVariable(expr, [&](const Atom& atom) { found = found || atom.name.starts_with(lateMark); });
  return found;
}

Expr product(const Shape& shape) {
  Expr result = 1;
  for (const Expr& extent : shape) result = result * extent;
  return result;
}

bool isStatic(const Shape& shape) { return std::ranges::all_of(shape, &Expr::isConstant); }

Shape toShape(const std::vector<int64_t>& extents) { return {extents.begin(), extents.end()}; }

std::vector<int64_t> evaluate(const Shape& shape, const SizeValues& sizes) {
  std::vector<int64_t> extents;
  extents.reserve(shape.size());
  NamedValues known;
  for (const Expr& extent : shape) extents.push_back(evaluate(extent, sizes, known));
  return extents;
}

bool isCutFrom(const Expr& cut, const Expr& whole) {
  const Atom* atom = cut.asAtom();
  if (!atom || atom->kind != Atom::Kind::Min) return false;
  const auto& operands = atom->operands;
  return (operands[0] == whole && provablyLess(1, operands[1])) ||
         (operands[1] == whole && provablyLess(1, operands[0]));
}

Expr flatten(const Indices& position, const Shape& shape) {
  Expr offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position.at(axis);
  return recombine(offset);
}

Indices unflatten(const Expr& offset, const Shape& shape) {
  Indices position(shape.size());
  // The outermost axis that can vary needs no remainder.
  const size_t first =
      std::ranges::find_if(shape, [](const Expr& extent) { return extent != 1; }) - shape.begin();
  Expr rest = offset;
  for (size_t axis = shape.size(); axis-- > first;) {
    position[axis] = axis == first ? rest : mod(rest, shape[axis]);
    if (axis != first) rest = floorDiv(rest, shape[axis]);
  }
  return position;
}

std::vector<Expr> sublist(const std::vector<Expr>& list, size_t first, size_t last) {
  last = std::min(last, list.size());
  return {list.data() + std::min(first, last), list.data() + last};
}

std::vector<Expr> joined(std::vector<Expr> first, const std::vector<Expr>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Expr> replaced(std::vector<Expr> list, size_t position, const Expr& value) {
  list.at(position) = value;
  return list;
}

Shape extentsOf(const Indices& variables) {
  Shape extents;
  for (const Expr& variable : variables) {
    extents.push_back(variable.isConstant() ? 1 : variable.asAtom()->operands[0]);
  }
  return extents;
}

void bindIndices(Bindings& bindings, const Indices& variables, const Indices& values) {
  for (size_t i = 0; i < variables.size(); ++i) bindIndex(bindings, variables[i], values.at(i));
}

Indices substitute(const Indices& indices, const Bindings& bindings) {
  Indices result;
  result.reserve(indices.size());
  for (const Expr& index : indices) result.push_back(substitute(index, bindings));
  return result;
}

}  // namespace kiln
