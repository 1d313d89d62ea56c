#pragma once

#include <functional>

#include "lib/ops/graph_helpers.h"

namespace kiln {

/// A node of an expanded operator, on its way to standard operators.
class NodeExpansion : public GraphBuilder {
 public:
  NodeExpansion(Graph& graph, const OpSpec& spec)
      : GraphBuilder(graph, spec.name), attributes(spec.attributes), spec_(spec) {}

  const Attributes& attributes;
  Strings stateInputs;  ///< see `ImportOptions`

  Tensor* optional(size_t index) const { return index < spec_.inputs.size() ? spec_.inputs[index] : nullptr; }

  Tensor* input(size_t index, std::optional<size_t> rank = std::nullopt) const {
    Tensor* tensor = optional(index);
    if (!tensor) throw InputError("its input ", index, " is missing");
    if (rank && tensor->rank() != rank)
      throw InputError("its input ", quote(tensor->name()), " has the shape ", tensor->shape(),
                       ", and kiln takes only rank ", *rank);
    return tensor;
  }

  /// onnxruntime takes any value but 1 as off.
  bool isOn(const char* name) const { return attributes.integer(name, 0) == 1; }
  Reals reals(const std::string& name) const {
    return attributes.contains(name) ? attributes.get<Reals>(name) : Reals();
  }
  /// An attribute that is a list of numbers or a tensor.
  Array list(const std::string& name) const;
  /// The attributes but those named.
  Attributes without(const Strings& names) const;

  const std::string& name() const { return spec_.name; }
  const Tensors& inputs() const { return spec_.inputs; }
  size_t outputCount() const { return spec_.outputNames.size(); }
  const std::string& outputName() const { return spec_.outputNames[0]; }

  Tensor* cast(Tensor* x, ElementType type) { return castTo(*this, x, type); }
  Tensor* toInt64(Tensor* x) { return cast(x, ElementType::Int64); }
  Tensor* channelsFirst(Tensor* x) {
    return x->rank() < 3 ? x : moveAxis(*this, x, std::ssize(x->shape()) - 1, 1);
  }
  Tensor* channelsLast(Tensor* x) {
    return x->rank() < 3 ? x : moveAxis(*this, x, 1, std::ssize(x->shape()) - 1);
  }
  Tensor* sizeOf(Tensor* x, int64_t axis) { return dimensionOf(*this, x, axis); }
  Tensor* upTo(Tensor* count) { return add("Range", {wholeNumber(0), count, wholeNumber(1)}); }
  Tensor* withAxes(Tensor* x, const Integers& axes) { return add("Unsqueeze", {x, axes}); }
  Tensor* permuted(Tensor* x, const Integers& order) { return add("Transpose", {x}, {{"perm", order}}); }
  Tensor* cut(Tensor* x, int64_t axis, int64_t start, int64_t end) {
    return add("Slice", {x, Integers{start}, Integers{end}, Integers{axis}});
  }
  Tensor* plus(Tensor* x, Tensor* bias) { return x && bias ? add("Add", {x, bias}) : x ? x : bias; }

 private:
  const OpSpec& spec_;
};

/// One dimension, which counts from the end if `axis` is negative. Throws InputError if it is dynamic.
int64_t staticSize(const Tensor* x, int64_t axis);

using Expander = std::function<Tensors(NodeExpansion&)>;

/// For an operator that is a standard one of that opset, under another name or in another domain.
Expander asAtOpset(const std::string& type, int64_t opset);

/// All that kiln understands of one operator. A node with anything else is an error, so that an option which
/// onnxruntime adds later cannot be ignored.
struct ExpandedOperator {
  Expander expand;
  size_t inputCount;
  Strings attributes{};
  /// Attributes that are understood only with these values, which are their defaults.
  Attributes defaultsOnly{};
  /// Inputs below `inputCount` that are not understood.
  std::vector<size_t> refusedInputs{};
  /// The opset from which the name means a standard operator.
  int64_t standardFrom = INT64_MAX;
};

using OperatorTable = std::map<std::string, ExpandedOperator>;

/// Adds an operator's own attributes to those that its family shares.
inline Strings extended(Strings shared, const Strings& own) {
  shared.insert(shared.end(), own.begin(), own.end());
  return shared;
}

// By their types in the domain com.microsoft.
OperatorTable attentionOperators();
OperatorTable convolutionalOperators();
OperatorTable expertOperators();
OperatorTable indexingOperators();
OperatorTable linearAlgebraOperators();
OperatorTable quantisedOperators();
OperatorTable recurrentOperators();
OperatorTable transformerOperators();
// By their types in the domain ai.onnx.ml.
OperatorTable featureOperators();
OperatorTable linearModelOperators();
OperatorTable supportVectorOperators();
OperatorTable treeOperators();
// By their types in the standard domain.
OperatorTable undeclaredOperators();
OperatorTable withdrawnOperators();

}  // namespace kiln
