#pragma once

#include <popart/ir.hpp>

#include "kiln/ir/ir.h"

namespace popart::detail {

class HandleTable {
 public:
  explicit HandleTable(kiln::Graph& graph);
  HandleTable(const HandleTable&) = delete;
  HandleTable& operator=(const HandleTable&) = delete;

  kiln::Graph& native() const { return native_; }
  kiln::Op& native(const Op& op) const { return *nativeOps_.at(op.id); }
  /// Throws if there is none.
  kiln::Tensor& native(const TensorId& id) const;

  Ir& ir() { return ir_; }
  Graph& graph() { return graph_; }
  const std::map<OpId, std::unique_ptr<Op>>& ops() const { return ops_; }
  Op* handle(const kiln::Op& op) const { return ops_.at(static_cast<OpId>(op.id())).get(); }
  Tensor* handle(const kiln::Tensor& tensor);

 private:
  kiln::Graph& native_;
  Ir ir_;
  Graph graph_;
  std::map<OpId, std::unique_ptr<Op>> ops_;
  std::map<OpId, kiln::Op*> nativeOps_;
  std::map<TensorId, Tensor> tensors_;
};

}  // namespace popart::detail
