// Stages: the tensors of the kernel IR.
#pragma once

#include <deque>

#include "kiln/kernel/value.h"
#include "kiln/support/array.h"

namespace kiln {

/// An input, a constant (it has `data`), or a computed tensor (it has a `body`).
/// Whether a computed stage is ever stored is decided later, by fusion.
struct Stage {
  int64_t id = 0;  ///< its place in the program
  std::string label;
  ElementType type = ElementType::Float32;
  Shape shape;
  Indices axes;  ///< the variables that `body` is written in
  Value body;
  std::optional<Array> data;
  /// The elements of a small integer input, if they are known in terms of sizes.
  std::optional<std::vector<Expr>> elements;
  /// The axis that is contiguous in memory, if not the last. The others keep their order.
  std::optional<size_t> minorAxis;

  size_t rank() const { return shape.size(); }
  /// The element at a position, which must be inside the shape wherever it is evaluated.
  Value operator()(const Indices& position) const;
};

using StageBody = std::function<Value(const Indices&)>;

/// Owns stages. Their addresses are stable.
class Program {
 public:
  Stage& input(ElementType type, Shape shape);
  Stage& constant(Array data);
  Stage& compute(ElementType type, Shape shape, const StageBody& body);

  /// Index variables that no other has the name of.
  Expr index(const Expr& extent);
  Indices indices(const Shape& extents);

  /// Given to the stages that are made from now on.
  void setLabel(std::string label) { label_ = std::move(label); }

  std::deque<Stage>& stages() { return stages_; }
  const std::deque<Stage>& stages() const { return stages_; }

 private:
  std::deque<Stage> stages_;
  std::string label_;
  int64_t variableCount_ = 0;
};

}  // namespace kiln
