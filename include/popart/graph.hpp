#pragma once

#include <popart/op.hpp>

namespace popart {

/// No operator of kiln's changes its inputs, so the order that data gives is the only one that matters.
struct TopoCons {
  void insert(Op* /*before*/, Op* /*after*/, bool /*tied*/ = false) {}
  void transfer(Op* /*from*/, Op* /*to*/) {}
};

class Graph {
 public:
  std::unique_ptr<TopoCons> topoCons = std::make_unique<TopoCons>();

  Ir& getIr() const;
  const std::map<OpId, std::unique_ptr<Op>>& getOps() const;
  Tensors& getTensors() const;
  /// These throw if there is none.
  Op* getOp(OpId id) const;
  Tensor* getTensor(const TensorId& id) const { return getTensors().get(id); }
  std::vector<TensorId> getInputIds() const;
  std::vector<TensorId> getOutputIds() const;

  OpId moveIntoGraph(std::unique_ptr<Op> op);
  void eraseOp(OpId id);
  /// Connects every consumer of one tensor to another.
  void replaceTensor(const TensorId& old, const TensorId& replacement) const;

  template <typename Typed, typename... Arguments>
  Typed* createOp(Arguments&&... arguments) {
    return static_cast<Typed*>(
        getOp(moveIntoGraph(std::make_unique<Typed>(std::forward<Arguments>(arguments)...))));
  }

  template <typename Typed, typename... Arguments>
  Typed* createConnectedOp(const std::map<InIndex, TensorId>& inputs,
                           const std::map<OutIndex, TensorId>& outputs, Arguments&&... arguments) {
    auto* op = createOp<Typed>(std::forward<Arguments>(arguments)...);
    connect(*op, inputs, outputs);
    return op;
  }

 private:
  friend class detail::HandleTable;
  friend class Op;
  void connect(Op& op, const std::map<InIndex, TensorId>& inputs,
               const std::map<OutIndex, TensorId>& outputs) const;
  detail::HandleTable* handles_ = nullptr;
};

}  // namespace popart
