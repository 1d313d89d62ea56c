// PopART lets a graph be invalid between edits, and kiln does not. So handles are made as they are asked for,
// edits change only them, and `commit` then builds every edited operator anew in kiln's graph.
#pragma once

#include <popart/ir.hpp>

#include "kiln/ir/ir.h"

namespace popart::detail {

class HandleTable {
 public:
  HandleTable(Workspace& workspace, kiln::Graph& graph);
  HandleTable(const HandleTable&) = delete;
  HandleTable& operator=(const HandleTable&) = delete;
  static HandleTable& of(const Graph& graph) { return *graph.handles_; }

  Workspace& workspace() const { return workspace_; }
  kiln::Graph& native() const { return native_; }
  /// What the id stands for now. Null if nothing does yet.
  kiln::Tensor* native(const TensorId& id) const;
  Graph& graph() { return graph_; }
  Tensors& tensors() { return tensorSet_; }

  /// Null if it was erased.
  Op* handle(kiln::Op& op);
  const std::map<OpId, std::unique_ptr<Op>>& allOps();
  bool contains(const TensorId& id) const { return tensors_.contains(id) || native(id); }
  /// Throws if there is none.
  Tensor* tensor(const TensorId& id);
  Tensor* addTensor(const TensorId& id);
  TensorData* dataOf(const Tensor& tensor);
  Op* producerOf(const Tensor& tensor);
  /// One for each use.
  std::vector<Op*> consumersOf(const Tensor& tensor);

  OpId adopt(std::unique_ptr<Op> op);
  void markEdited(Op& op) { edited_[op.id] = &op; }
  void erase(OpId id);
  /// Adds the operator to kiln's graph as it stands, with generated output names.
  kiln::Op* build(Op& op);
  /// Returns whether anything changed.
  bool commit();

 private:
  bool commitWeights();
  void buildAfterProducers(Op& op, std::map<OpId, kiln::Op*>& built);

  Workspace& workspace_;
  kiln::Graph& native_;
  Graph graph_;
  Tensors tensorSet_;
  std::map<OpId, std::unique_ptr<Op>> ops_;
  std::vector<std::unique_ptr<Op>> erased_;
  std::map<OpId, Op*> edited_;
  std::map<OpId, kiln::Op*> origins_;
  std::map<TensorId, Tensor> tensors_;
  std::map<TensorId, TensorData> weights_;
  std::map<TensorId, kiln::Tensor*> drafts_;  ///< the results of `build`
  std::set<kiln::Op*> scaffolding_;           ///< all that `build` added
};

/// The handles of one call of a transform or a pattern.
class Workspace {
 public:
  explicit Workspace(kiln::Ir& ir) : native_(ir) { ir_.workspace_ = this; }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  kiln::Ir& native() const { return native_; }
  Ir& ir() { return ir_; }
  HandleTable& tableOf(kiln::Graph& graph);
  bool commit();

 private:
  kiln::Ir& native_;
  Ir ir_;
  std::list<HandleTable> tables_;
};

/// An object of the operator's own class, if it has one.
std::unique_ptr<Op> makeOp(const OperatorIdentifier& identifier, const Op::Settings& settings);
TensorInfo infoOf(const kiln::Tensor& tensor);
kiln::ElementType elementTypeOf(DataType type);

}  // namespace popart::detail
