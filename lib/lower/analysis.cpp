#include "kiln/lower/analysis.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"

namespace kiln {
namespace {

bool mentionsSize(const Expr& expr) {
  bool found = false;
  forEachVariable(expr, [&](const Atom& atom) {
    found = found || atom.kind == Atom::Kind::Size || !atom.operands[0].isConstant();
  });
  return found;
}

bool stepsByOne(const Expr& expr, const Expr& variable) {
  return std::ranges::any_of(expr.terms(), [&](const Term& term) {
    if (term.coefficient != 1 || term.factors.size() != 1) return false;
    const Atom& atom = *term.factors[0];
    return Expr(term.factors[0]) == variable ||
           (atom.kind == Atom::Kind::Mod && stepsByOne(atom.operands[0], variable));
  });
}

}  // namespace

double estimate(const Expr& size) {
  constexpr int64_t typical = 64;
  double sum = static_cast<double>(size.constant());
  SizeValues values;
  forEachVariable(size, [&](const Atom& atom) { values[atom.name] = typical; });
  for (const Term& term : size.terms()) {
    auto scaled = static_cast<double>(term.coefficient);
    for (const AtomPointer& atom : term.factors) scaled *= static_cast<double>(evaluate(Expr(atom), values));
    sum += scaled;
  }
  return size.isConstant() ? sum : std::max(sum, 1.0);
}

bool isCompileTimeConstant(const Value& value) {
  return std::ranges::all_of(nodesOf(value), [](const Value& node) {
    return (!node->stage || node->stage->data) && std::ranges::none_of(node->indices, mentionsSize);
  });
}

std::vector<size_t> storageOrder(const Stage& stage) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis < stage.rank(); ++axis) {
    if (axis != stage.minorAxis) order.push_back(axis);
  }
  if (stage.minorAxis) order.push_back(*stage.minorAxis);
  return order;
}

Expr storageOffset(const Stage& stage, const Indices& position) {
  Expr offset;
  for (const size_t axis : storageOrder(stage)) offset = offset * stage.shape[axis] + position[axis];
  return recombine(offset);
}

Expr storageBytes(const Stage& stage) { return product(stage.shape) * byteSize(stage.type); }

bool isContiguousAlong(const Value& load, const Expr& variable) {
  return !variable.isConstant() && stepsByOne(storageOffset(*load->stage, load->indices), variable);
}

Value findReduction(const Value& value) {
  const std::vector<Value> reductions = nodesOf(value, Opcode::Reduce);
  return reductions.empty() ? Value() : reductions.back();
}

std::optional<Contraction> findContraction(const Stage& stage) {
  const Value reduction = findReduction(stage.body);
  if (!reduction || !reduction->isContraction) return std::nullopt;
  const Value& term = reduction->operands[0];
  Contraction result{reduction, term->operands[0], term->operands[1], {}, {}, {}, std::nullopt};
  for (size_t axis = 0; axis < stage.rank(); ++axis) {
    const Expr& variable = stage.axes[axis];
    if (variable.isConstant()) continue;
    auto& list = !mentions(result.right, variable) ? result.rowAxes
                 : mentions(result.left, variable) ? result.sharedAxes
                                                   : result.columnAxes;
    list.push_back(axis);
  }
  // The stage's own minor axis if it can be, since the epilogue's operands are laid out like the stage.
  const std::vector<size_t>& candidates = result.columnAxes.empty() ? result.sharedAxes : result.columnAxes;
  for (const size_t axis : storageOrder(stage)) {
    if (std::ranges::find(candidates, axis) == candidates.end()) continue;
    constexpr double worthwhile = 8;
    const double best = result.laneAxis ? std::min(estimate(stage.shape[*result.laneAxis]), worthwhile) : 0;
    if (estimate(stage.shape[axis]) >= best) result.laneAxis = axis;
  }
  return result;
}

}  // namespace kiln
