// The values of nodes over a block of positions, for the host evaluator.
#pragma once

#include <span>
#include <unordered_map>

#include "kiln/kernel/index_columns.h"
#include "kiln/kernel/program.h"

namespace kiln {

/// A node's value at each position of a block, or just one if it is the same everywhere.
using Scalars = std::span<const Scalar>;
inline Scalar scalarAt(Scalars scalars, size_t position) {
  return scalars[scalars.size() == 1 ? 0 : position];
}

/// Evaluates nodes for a whole block at once, which shares the cost of walking the tree. A node is evaluated
/// again only when one of its variables has been set.
class ValueColumns {
 public:
  using Sources = std::function<const Array&(const Stage&)>;
  struct Column {
    const Node* node;
    std::vector<Column*> operands{};
    std::vector<IndexColumn*> indices{};  ///< for a load, just its flat offset
    std::vector<int64_t> extents{};       ///< the loop sizes of the variables that the node binds
    const Array* source = nullptr;
    std::vector<const IndexColumn*> freeVariables{};
    uint64_t computedAt = 0;
    std::vector<Scalar> storage{};
    Scalars values{};  ///< in its own storage or an operand's
  };

  /// If the nodes only move elements of one type and never compute with them, pass that type as `verbatim`.
  /// The scalars then hold the stored bits, which saves decoding and encoding each element.
  ValueColumns(IndexColumns& indices, Sources sources, std::optional<ElementType> verbatim = std::nullopt)
      : indices_(indices), sources_(std::move(sources)), verbatim_(verbatim) {}

  Column& of(const Value& value);
  /// The result is valid until a variable is set.
  Scalars evaluate(Column& column);
  /// Writes the values of the block from the position `first` on, as elements of `type`.
  void store(Scalars values, size_t first, ElementType type, char* destination) const;

 private:
  Scalars compute(Column& column);
  Scalars load(Column& column);
  Scalars guard(Column& column);
  Scalars lookUp(Column& column);
  Scalars reduce(Column& column);
  Scalars search(Column& column);
  Scalars foldWhile(Column& column);

  IndexColumns& indices_;
  Sources sources_;
  std::optional<ElementType> verbatim_;
  std::unordered_map<const Node*, Column> columns_;
};

}  // namespace kiln
