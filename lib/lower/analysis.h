// Questions that fusion, layouts and schedules all ask.
#pragma once

#include "kiln/kernel/program.h"

namespace kiln {

/// A size for heuristics only: dynamic sizes count as a typical sequence length.
double estimate(const Expr& size);

/// Whether the value is the same at every run: it loads only constants, and mentions no size.
bool isCompileTimeConstant(const Value& value);

/// The stage's axes from the slowest in memory to the fastest.
std::vector<size_t> storageOrder(const Stage& stage);
/// Where an element is stored, counted in elements.
Expr storageOffset(const Stage& stage, const Indices& position);
Expr storageBytes(const Stage& stage);
/// The stage whose memory this one is in, which is usually itself.
const Stage& ownerOf(const Stage& stage);

/// Whether the load moves to the next element in memory when `variable` steps, at least between wrap-arounds.
bool isContiguousAlong(const Value& load, const Expr& variable);

/// Whether the largest tensor that `value` loads is contiguous along `variable`.
bool readsAlong(const Value& value, const Expr& variable);

/// The outermost reduction in the value, or null.
Value findReduction(const Value& value);
/// How many terms a reduction has, or how many updates a scatter.
Expr termCount(const Value& node);

/// A kernel seen as a batch of matmuls. Axes of size 1 are in no list.
struct Contraction {
  Value reduction;
  Value left;
  Value right;
  std::vector<size_t> rowAxes;     ///< `right` does not depend on these
  std::vector<size_t> columnAxes;  ///< only `right` depends on these
  std::vector<size_t> sharedAxes;  ///< both do: batches, and the channels of a grouped convolution
  /// The axis along which `right` is best read: a column axis if there is one, or else a shared one.
  std::optional<size_t> laneAxis;
};

/// Nothing if an operand has a reduction of its own.
std::optional<Contraction> findContraction(const Stage& stage);

/// A kernel whose reductions, none of them a contraction, each have one value for a whole row of it.
struct Statistics {
  std::vector<Value> reductions;   ///< each after those that it uses
  std::vector<size_t> acrossRows;  ///< the axes that they depend on, in storage order
  std::vector<size_t> alongRow;    ///< the others
};

std::optional<Statistics> findStatistics(const Stage& stage);
/// A shorter row is not worth a workgroup.
inline constexpr double shortestSharedRow = 8;

/// Matmuls by weights that share their inner dimension, and statistics of the row that their operands use.
/// Only a kernel for few rows has these: see few_rows.h.
struct RowProducts {
  std::vector<Value> statistics;  ///< each after those that it uses
  std::vector<Contraction> products;
};

std::optional<RowProducts> findRowProducts(const Stage& stage);

/// The largest score and the total weight, and padding that keeps rows aligned.
inline constexpr int64_t statisticsColumns = 4;

/// A kernel that sums exp(score - largest score) * value over keys, and those weights alone too. Its `mixing`
/// has queries for rows, and the features of the values for columns.
struct Attention {
  Contraction mixing;
  Value total;    ///< the sum of the weights
  Value score;    ///< in terms of the variable of `mixing`
  Value product;  ///< the contraction in the score
  Value query;    ///< its operand that is the same for all keys
  Value key;      ///< its other operand
  /// The size of a value. A kernel from `splitKeys` has `statisticsColumns` more columns than this.
  int64_t width = 0;
  bool isPiece = false;  ///< it comes from `splitKeys`

  /// The largest score.
  const Value& most() const { return mixing.left->operands[0]->operands[1]; }
};

std::optional<Attention> findAttention(const Stage& stage);

}  // namespace kiln
