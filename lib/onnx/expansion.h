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

  /// Keeps an option that would change the result from being ignored.
  void refuse(std::initializer_list<const char*> flags, size_t firstInput) const {
    for (const char* flag : flags) {
      if (attributes.integer(flag, 0) > 0)
        throw InputError("its attribute ", flag, " is not supported; export the model without it");
    }
    for (size_t i = firstInput; i < spec_.inputs.size(); ++i) {
      if (spec_.inputs[i])
        throw InputError("its input ", i, " is not supported; export the model without it");
    }
  }

  Tensor* plus(Tensor* x, Tensor* bias) { return x && bias ? add("Add", {x, bias}) : x ? x : bias; }

 private:
  const OpSpec& spec_;
};

using Expander = std::function<Tensors(NodeExpansion&)>;

/// By their types in the domain com.microsoft.
std::map<std::string, Expander> quantisedExpansions();

}  // namespace kiln
