#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// Changes the types that a graph's operators work in, in place and producers first. Until the graph is next
/// verified, `Tensor::type` is still what a tensor was, and `typeOf` is what it will be.
class Retyper {
 public:
  explicit Retyper(Graph& graph) : graph_(graph) {}

  ElementType typeOf(const Tensor* tensor) const;
  /// Gives the operator a cast of that input, or a converted weight, if it is of another type.
  void feed(Op* op, size_t index, ElementType type);
  /// Gives it a cast of a weight that is stored in `stored`.
  void feedStoredAs(Op* op, size_t index, ElementType stored);
  void setType(const Tensor* result, ElementType type) { types_[result] = type; }
  /// Casts the outputs back to what they were.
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
