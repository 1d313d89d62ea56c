#include "lib/lower/analysis.h"

#include <algorithm>

#include "kiln/kernel/traversal.h"
#include "lib/expr/named_sizes.h"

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

Contraction describeContraction(const Stage& stage, const Value& reduction) {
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

/// Whether every reduction can be computed before the loops and the conditions around it.
bool hasOnlyHoistableReductions(const Value& body) {
  return std::ranges::all_of(nodesOf(body), [](const Value& node) {
    if (node->indices.empty() || node->operands.empty()) return true;
    return std::ranges::all_of(nodesOf(node, Opcode::Reduce), [&](const Value& inner) {
      const auto isUsed = [&](const Expr& variable) { return mentions(inner, variable); };
      return inner.get() == node.get() ||
             (node->opcode == Opcode::Reduce && std::ranges::none_of(node->indices, isUsed));
    });
  });
}

/// The division that `fuseAttention` makes, or null. Nothing else puts a reduction into a contraction.
Value findNormalisedSum(const Value& body) {
  for (const Value& quotient : nodesOf(body, Opcode::Div)) {
    const Value& sum = quotient->operands[0];
    if (sum->isContraction && findReduction(sum->operands[0])) return quotient;
  }
  return {};
}

}  // namespace

double estimate(const Expr& size) {
  return size.isConstant() ? static_cast<double>(size.constant()) : std::max(typicalValue(size), 1.0);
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

const Stage& ownerOf(const Stage& stage) { return *(stage.storage ? &ownerOf(*stage.storage) : &stage); }

bool isContiguousAlong(const Value& load, const Expr& variable) {
  return !variable.isConstant() && stepsByOne(storageOffset(*load->stage, load->indices), variable);
}

bool readsAlong(const Value& value, const Expr& variable) {
  const std::vector<Value> loads = nodesOf(value, Opcode::Load);
  const auto size = [](const Value& load) { return estimate(storageBytes(*load->stage)); };
  return !loads.empty() && isContiguousAlong(*std::ranges::max_element(loads, {}, size), variable);
}

Value findReduction(const Value& value) {
  const std::vector<Value> reductions = nodesOf(value, Opcode::Reduce);
  return reductions.empty() ? Value() : reductions.back();
}

Expr termCount(const Value& node) { return product(extentsOf(node->indices)); }

std::optional<Contraction> findContraction(const Stage& stage) {
  const Value reduction = findReduction(stage.body);
  if (!reduction || !reduction->isContraction || findReduction(reduction->operands[0])) return std::nullopt;
  return describeContraction(stage, reduction);
}

std::optional<Statistics> findStatistics(const Stage& stage) {
  Statistics result{nodesOf(stage.body, Opcode::Reduce), {}, {}};
  if (result.reductions.empty() || stage.body->opcode == Opcode::Scatter ||
      !hasOnlyHoistableReductions(stage.body) ||
      std::ranges::any_of(result.reductions, [](const Value& sum) { return sum->isContraction; })) {
    return std::nullopt;
  }
  for (const size_t axis : storageOrder(stage)) {
    if (stage.axes[axis].isConstant()) continue;
    const auto count = std::ranges::count_if(
        result.reductions, [&](const Value& sum) { return mentions(sum, stage.axes[axis]); });
    if (count != 0 && count != std::ssize(result.reductions)) return std::nullopt;
    (count == 0 ? result.alongRow : result.acrossRows).push_back(axis);
  }
  return result;
}

std::optional<RowProducts> findRowProducts(const Stage& stage) {
  const std::vector<Value> reductions = nodesOf(stage.body, Opcode::Reduce);
  if (reductions.size() < 2) return std::nullopt;
  RowProducts result;
  for (const Value& reduction : reductions) {
    const auto isProduct = [](const Value& node) { return node->isContraction; };
    if (std::ranges::any_of(nodesOf(reduction->operands[0]), isProduct)) return std::nullopt;
    if (reduction->isContraction) {
      result.products.push_back(describeContraction(stage, reduction));
    } else {
      result.statistics.push_back(reduction);
    }
  }
  if (result.products.empty() || !hasOnlyHoistableReductions(stage.body)) return std::nullopt;
  const Contraction& first = result.products[0];
  for (const Contraction& product : result.products) {
    if (product.reduction->indices != first.reduction->indices || product.rowAxes != first.rowAxes ||
        product.columnAxes != first.columnAxes || !isCompileTimeConstant(product.right))
      return std::nullopt;
  }
  for (const Value& statistic : result.statistics) {
    const auto isUsed = [&](size_t axis) { return mentions(statistic, stage.axes[axis]); };
    if (std::ranges::any_of(first.columnAxes, isUsed)) return std::nullopt;
  }
  return result;
}

std::optional<Attention> findAttention(const Stage& stage) {
  // A query and its results are held in registers.
  constexpr int64_t widestHead = 256;
  const auto isNarrow = [](const Expr& width) {
    return width.isConstant() && width.constant() <= widestHead;
  };
  const Value quotient = findNormalisedSum(stage.body);
  if (!quotient || quotient.type() != ElementType::Float32) return std::nullopt;
  const Contraction mixing = describeContraction(stage, quotient->operands[0]);
  const Value& score = mixing.left->operands[0]->operands[0];
  const std::vector<Value> products = nodesOf(score, Opcode::Reduce);
  if (products.size() != 1 || !products[0]->isContraction || products[0]->indices.size() != 1 ||
      products[0].type() != ElementType::Float32 || !isNarrow(extentsOf(products[0]->indices)[0])) {
    return std::nullopt;
  }
  Expr width = 1;
  for (const size_t axis : mixing.columnAxes) width = width * stage.shape[axis];
  // Fusion never puts a reduction under a guard.
  const bool isPiece = stage.body->opcode == Opcode::Guard;
  if (isPiece) width = width - statisticsColumns;
  const Expr& key = mixing.reduction->indices[0];
  std::vector<Value> operands = products[0]->operands[0]->operands;
  if (mentions(operands[0], key)) std::swap(operands[0], operands[1]);
  const auto bindsPosition = [](const Value& node) {
    return node->opcode == Opcode::Lookup && findReduction(node);
  };
  if (!isNarrow(width) || mentions(operands[0], key) || std::ranges::any_of(nodesOf(score), bindsPosition))
    return std::nullopt;
  return Attention{mixing,      quotient->operands[1], score,  products[0], operands[0],
                   operands[1], width.constant(),      isPiece};
}

}  // namespace kiln
