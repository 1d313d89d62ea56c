#pragma once

#include <popart/graph.hpp>

namespace popart {

class Ir {
 public:
  enum class SerialiseFormat : uint8_t { JSON };

  /// The graph as it was when the transform was called. Operators are always written with producers first.
  void serialise(SerialiseFormat format, std::stringstream& stream, bool useScheduler = true) const;
  Graph& getMainGraph() const;
  std::vector<const Graph*> getAllGraphs() const;
  /// Whether the tensor is an output of the model.
  bool isAnchored(const TensorId& id) const;
  TensorId createIntermediateTensorId(const TensorId& base) const;
  /// Gradients are ordinary operators in kiln, so no graph is a training graph.
  static bool canTrain() { return false; }

 private:
  friend class detail::Workspace;
  detail::Workspace* workspace_ = nullptr;
};

}  // namespace popart
