#include "kiln/kernel/index_columns.h"

#include <algorithm>

#include "kiln/support/error.h"

namespace kiln {

IndexColumn& IndexColumns::of(const Expr& index) {
  IndexColumn*& column = expressions_[index];
  if (column) return *column;
  if (const Atom* atom = index.asAtom()) return *(column = &ofAtom(*atom));
  IndexColumn& sum = columns_.emplace_back();
  sum.kind_ = IndexColumn::Kind::Sum;
  sum.constant_ = index.constant();
  for (const Term& term : index.terms()) {
    sum.operands_.push_back(&ofTerm(term));
    sum.coefficients_.push_back(term.coefficient);
  }
  return *(column = &sum);
}

IndexColumn& IndexColumns::ofAtom(const Atom& atom) {
  if (atom.kind == Atom::Kind::Size) throw InternalError("the host cannot know the size ", quote(atom.name));
  if (atom.kind == Atom::Kind::Index) return variable(atom.name);
  IndexColumn* column = &of(atom.operands[0]);
  for (size_t i = 1; i < atom.operands.size(); ++i)
    column = &pair(IndexColumn::Kind::Atom, atom.kind, *column, of(atom.operands[i]));
  return *column;
}

IndexColumn& IndexColumns::ofTerm(const Term& term) {
  IndexColumn* column = &of(Expr(term.factors[0]));
  for (size_t i = 1; i < term.factors.size(); ++i)
    column = &pair(IndexColumn::Kind::Product, Atom::Kind::Index, *column, of(Expr(term.factors[i])));
  return *column;
}

IndexColumn& IndexColumns::pair(IndexColumn::Kind kind, Atom::Kind atom, IndexColumn& left,
                                IndexColumn& right) {
  IndexColumn& column = columns_.emplace_back();
  column.kind_ = kind;
  column.atom_ = atom;
  column.operands_ = {&left, &right};
  return column;
}

void IndexColumns::set(IndexColumn& variable, int64_t base, std::vector<int64_t> offsets) {
  move(variable, base);
  if (offsets.empty() && variable.isUniform()) return;
  variable.offsets_ = std::move(offsets);
  noteNewOffsets(variable);
}

void IndexColumns::move(IndexColumn& variable, int64_t base) {
  variable.base_ = base;
  variable.setAt_ = ++time_;
}

void IndexColumns::noteNewOffsets(IndexColumn& column) {
  column.offsetsChangedAt_ = time_;
  column.spread_ = {0, 0};
  if (column.isUniform()) return;
  const auto [low, high] = std::ranges::minmax(column.offsets_);
  column.spread_ = {low, high};
}

const IndexColumn& IndexColumns::refresh(IndexColumn& column) {
  if (column.kind_ == IndexColumn::Kind::Variable || column.setAt_ == time_) return column;
  column.setAt_ = time_;
  for (IndexColumn* operand : column.operands_) refresh(*operand);
  if (column.kind_ == IndexColumn::Kind::Sum) {
    refreshSum(column);
  } else {
    refreshPair(column);
  }
  return column;
}

void IndexColumns::refreshSum(IndexColumn& sum) {
  bool isStale = false;
  sum.base_ = sum.constant_;
  for (size_t k = 0; k < sum.operands_.size(); ++k) {
    sum.base_ += sum.coefficients_[k] * sum.operands_[k]->base_;
    isStale = isStale || sum.operands_[k]->offsetsChangedAt_ > sum.offsetsChangedAt_;
  }
  if (!isStale) return;
  sum.offsets_.clear();
  for (size_t k = 0; k < sum.operands_.size(); ++k) {
    if (sum.operands_[k]->isUniform()) continue;
    sum.offsets_.resize(size_);
    const int64_t coefficient = sum.coefficients_[k];
    std::ranges::transform(sum.offsets_, sum.operands_[k]->offsets_, sum.offsets_.begin(),
                           [=](int64_t total, int64_t offset) { return total + coefficient * offset; });
  }
  noteNewOffsets(sum);
}

void IndexColumns::refreshPair(IndexColumn& column) {
  const IndexColumn& left = *column.operands_[0];
  const IndexColumn& right = *column.operands_[1];
  const auto apply = [&](int64_t x, int64_t y) {
    return column.kind_ == IndexColumn::Kind::Product ? x * y : applyAtom(column.atom_, x, y);
  };
  if (left.isUniform() && right.isUniform()) {
    column.base_ = apply(left.base_, right.base_);
    column.knownFor_.reset();
    if (column.isUniform()) return;
    column.offsets_.clear();
    noteNewOffsets(column);
    return;
  }

  // Whole multiples of a divisor change only the base, so blocks that differ by them share their offsets.
  std::pair bases{left.base_, right.base_};
  column.base_ = 0;
  const bool divides = column.atom_ == Atom::Kind::FloorDiv || column.atom_ == Atom::Kind::Mod;
  if (divides && right.isUniform() && right.base_ > 0) {
    bases.first = applyAtom(Atom::Kind::Mod, left.base_, right.base_);
    column.base_ = apply(left.base_ - bases.first, right.base_);
  }
  if (column.knownFor_ == bases &&
      std::max(left.offsetsChangedAt_, right.offsetsChangedAt_) <= column.offsetsChangedAt_)
    return;
  column.knownFor_ = bases;
  column.offsets_.resize(size_);
  std::pair<int64_t, int64_t> previous;
  for (size_t i = 0; i < size_; ++i) {
    const std::pair operands{left.at(i) - left.base_ + bases.first, right.at(i)};
    // An index of an outer axis comes in runs, and division is slow.
    column.offsets_[i] =
        i > 0 && operands == previous ? column.offsets_[i - 1] : apply(operands.first, operands.second);
    previous = operands;
  }
  noteNewOffsets(column);
}

}  // namespace kiln
