// The values of indices over a block of positions, for the host evaluator.
#pragma once

#include <deque>

#include "kiln/expr/expr.h"

namespace kiln {

/// The value of an index at each position of a block, stored as `base` plus an offset per position. Usually
/// only the base changes from one block to the next, so the offsets are computed once and reused.
class IndexColumn {
 public:
  int64_t base() const { return base_; }
  /// Empty if the index is the same everywhere.
  const std::vector<int64_t>& offsets() const { return offsets_; }
  bool isUniform() const { return offsets_.empty(); }
  int64_t at(size_t position) const { return base_ + (isUniform() ? 0 : offsets_[position]); }
  int64_t lowest() const { return base_ + spread_.low; }
  int64_t highest() const { return base_ + spread_.high; }
  /// The value of `IndexColumns::time` when the column was last set or refreshed.
  uint64_t setAt() const { return setAt_; }

 private:
  friend class IndexColumns;
  enum class Kind : uint8_t { Variable, Sum, Product, Atom };

  Kind kind_ = Kind::Variable;
  Atom::Kind atom_ = Atom::Kind::Index;
  std::vector<IndexColumn*> operands_;
  int64_t constant_ = 0;
  std::vector<int64_t> coefficients_;

  int64_t base_ = 0;
  std::vector<int64_t> offsets_;
  Range spread_{0, 0};
  uint64_t setAt_ = 0;
  uint64_t offsetsChangedAt_ = 0;
  /// The bases of two operands, when the offsets were worked out from them.
  std::optional<std::pair<int64_t, int64_t>> knownFor_;
};

/// Owns the columns of one block size. Equal expressions share a column.
class IndexColumns {
 public:
  explicit IndexColumns(size_t size) : size_(size) {}

  size_t size() const { return size_; }
  /// A counter that advances whenever a variable is set.
  uint64_t time() const { return time_; }

  IndexColumn& variable(const std::string& name) { return variables_[name]; }
  /// Throws InternalError if the expression mentions a size.
  IndexColumn& of(const Expr& index);
  /// Brings a column up to date with its variables.
  const IndexColumn& refresh(IndexColumn& column);

  /// Sets a variable. With no offsets, it has the same value at every position.
  void set(IndexColumn& variable, int64_t base, std::vector<int64_t> offsets = {});
  /// Sets a variable's base, and keeps its offsets.
  void move(IndexColumn& variable, int64_t base);

 private:
  IndexColumn& ofAtom(const Atom& atom);
  IndexColumn& ofTerm(const Term& term);
  IndexColumn& pair(IndexColumn::Kind kind, Atom::Kind atom, IndexColumn& left, IndexColumn& right);
  void refreshSum(IndexColumn& sum);
  void refreshPair(IndexColumn& column);
  void noteNewOffsets(IndexColumn& column);

  size_t size_;
  uint64_t time_ = 1;
  std::deque<IndexColumn> columns_;
  std::map<Expr, IndexColumn*> expressions_;
  std::map<std::string, IndexColumn> variables_;
};

}  // namespace kiln
