#pragma once

#include <popart/op.hpp>

namespace popart {

class Graph {
 public:
  Ir& getIr() const;
  const std::map<OpId, std::unique_ptr<Op>>& getOps() const;
  /// These throw if there is none.
  Op* getOp(OpId id) const;
  Tensor* getTensor(const TensorId& id) const;
  std::vector<TensorId> getInputIds() const;
  std::vector<TensorId> getOutputIds() const;

 private:
  friend class detail::HandleTable;
  detail::HandleTable* handles_ = nullptr;
};

}  // namespace popart
