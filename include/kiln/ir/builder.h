// A concise way to add ops to a graph, for patterns, decompositions and gradients.
#pragma once

#include "kiln/ir/ir.h"

namespace kiln {

/// An op's input: a tensor, or an array, int64 list or number that becomes a weight. A number takes the type
/// of the op's first float input or, if there is none, of its first input that is not bool.
using Source = std::variant<Tensor*, Array, Integers, double>;

class GraphBuilder {
 public:
  /// Every op that this builder adds is given `name`.
  GraphBuilder(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}
  Graph& graph() const { return graph_; }

  Op* addOp(const std::string& type, const std::vector<Source>& inputs, Attributes attributes,
            size_t outputCount);
  Tensor* add(const std::string& type, const std::vector<Source>& inputs, Attributes attributes = {}) {
    return addOp(type, inputs, std::move(attributes), 1)->output();
  }
  /// A scalar weight of the type of `like`.
  Tensor* scalar(const Tensor* like, double value) {
    return graph_.addWeight(Array::ofReals(like->type(), {}, {value}));
  }

  const std::vector<Op*>& added() const { return added_; }

 private:
  Graph& graph_;
  std::string name_;
  std::vector<Op*> added_;
};

/// The value of a tensor that is known to have exactly one element.
std::optional<double> scalarValue(const Tensor* tensor);
/// Whether the tensor's value is known, and every element is `value`.
bool isFilledWith(const Tensor* tensor, double value);
/// The elements of a tensor whose value is known.
std::optional<Integers> integerValues(const Tensor* tensor);
/// Converts a negative axis, which counts from the end, to a non-negative one.
inline int64_t positiveAxis(int64_t axis, size_t rank) {
  return axis < 0 ? axis + static_cast<int64_t>(rank) : axis;
}
/// The axes 0 to `rank - 1`.
Integers allAxes(size_t rank);
/// The axes `first` to `rank - 1`. A negative `first` counts from the end.
Integers axesFrom(int64_t first, size_t rank);
/// The perm that transposes each matrix of a batch. The rank must be at least 2.
Integers lastAxesSwapped(size_t rank);
/// An int64 scalar.
inline Array wholeNumber(int64_t value) { return Array::ofIntegers(ElementType::Int64, {}, {value}); }
/// The attributes of a Cast.
inline Attributes toType(ElementType type) { return {{"to", static_cast<int64_t>(type)}}; }
/// The axes that a Slice applies to, made non-negative.
Integers slicedAxesOf(const Op& slice);
/// A Transpose's perm, with the default filled in.
Integers permutationOf(const Op& transpose);
/// The axes that a Reduce op reduces: sorted, non-negative, and with the default filled in.
Integers reducedAxesOf(const Op& reduction);

}  // namespace kiln
