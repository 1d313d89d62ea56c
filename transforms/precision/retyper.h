#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// Changes the element types of a graph's operators in place, producers first. Until the graph is next
/// verified, `Tensor::type` returns the old type and `typeOf` the new one.
class Retyper {
 public:
  explicit Retyper(Graph& graph) : graph_(graph) {}

  ElementType typeOf(const Tensor* tensor) const;
  /// Makes that input have `type`, by inserting a Cast or converting the weight if necessary.
  void feed(Op* op, size_t index, ElementType type);
  /// Stores that weight in the type `stored`, and casts it back for the operator.
  void feedStoredAs(Op* op, size_t index, ElementType stored);
  void setType(const Tensor* result, ElementType type) { types_[result] = type; }
  /// Casts the graph's outputs back to their original types.
  void finish();

 private:
  Tensor* convertedWeight(const Tensor* weight, ElementType type);
  Tensor* castOf(Tensor* tensor, ElementType type);

  Graph& graph_;
  std::unordered_map<const Tensor*, ElementType> types_;
  std::map<std::pair<const Tensor*, ElementType>, Tensor*> weights_;
  std::map<std::pair<const Tensor*, ElementType>, Tensor*> casts_;
};

}  // namespace kiln
