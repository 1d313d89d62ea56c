#pragma once

#include <popart/graph.hpp>

namespace popart {

class Ir {
 public:
  enum class SerialiseFormat : uint8_t { JSON };

  /// Operators are always written with producers first.
  void serialise(SerialiseFormat format, std::stringstream& stream, bool useScheduler = true) const;
  Graph& getMainGraph() const;
  std::vector<const Graph*> getAllGraphs() const;
  /// Whether the tensor is an output of the model.
  bool isAnchored(const TensorId& id) const;

 private:
  friend class detail::HandleTable;
  detail::HandleTable* handles_ = nullptr;
};

}  // namespace popart
