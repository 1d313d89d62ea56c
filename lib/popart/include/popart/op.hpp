#pragma once

#include <popart/tensor.hpp>

namespace popart {

struct OperatorIdentifier {
  std::string domain;
  std::string type;
  unsigned version;
};

class Op {
 public:
  OpId id = 0;
  OperatorIdentifier opid{};

  const std::string& name() const;
  std::string debugName() const;
  Graph& getGraph() const;
  Ir& getIr() const;

  bool hasInput(InIndex index) const;
  bool hasOutput(OutIndex index) const;
  int inTensorCount() const;
  int outTensorCount() const;
  /// These throw if there is no such input or output.
  TensorId inId(InIndex index) const;
  TensorId outId(OutIndex index) const;
  Tensor* inTensor(InIndex index) const;
  Tensor* outTensor(OutIndex index) const;
  const TensorInfo& inInfo(InIndex index) const { return inTensor(index)->info; }
  const TensorInfo& outInfo(OutIndex index) const { return outTensor(index)->info; }

 private:
  friend class detail::HandleTable;
  detail::HandleTable* handles_ = nullptr;
};

}  // namespace popart
