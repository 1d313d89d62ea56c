#pragma once

#include <functional>

#include "kiln/ir/builder.h"

namespace kiln {

/// One of onnxruntime's nodes on its way to standard operators.
class NodeExpansion : public GraphBuilder {
 public:
  NodeExpansion(Graph& graph, const OpSpec& spec)
      : GraphBuilder(graph, spec.name), attributes(spec.attributes), spec_(spec) {}

  const Attributes& attributes;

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
  size_t outputCount() const { return spec_.outputNames.size(); }

  Tensor* wide(Tensor* x) { return add("Cast", {x}, toType(ElementType::Int64)); }
  Tensor* extent(Tensor* x, int64_t axis) { return add("Gather", {add("Shape", {x}), wholeNumber(axis)}); }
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

using Expander = std::function<Tensors(NodeExpansion&)>;

/// All that kiln understands of one operator. A node with anything else is an error, so that an option which
/// onnxruntime adds later cannot be ignored.
struct MicrosoftOperator {
  Expander expand;
  size_t inputCount;
  Strings attributes{};
  /// Attributes that are understood only with these values, which are their defaults.
  Attributes defaultsOnly{};
  /// Inputs below `inputCount` that are not understood.
  std::vector<size_t> refusedInputs{};
};

using MicrosoftOperators = std::map<std::string, MicrosoftOperator>;

/// By their types in the domain com.microsoft.
MicrosoftOperators attentionOperators();
MicrosoftOperators quantisedOperators();

}  // namespace kiln
