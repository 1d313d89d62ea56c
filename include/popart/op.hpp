#pragma once

#include <popart/logging.hpp>
#include <popart/operators.hpp>
#include <popart/tensor.hpp>

namespace popart {

/// Edits show in the handles at once, and reach kiln's graph when the transform or the pattern returns.
class Op {
 public:
  struct Settings {
    Settings(Graph& owner, std::string label) : graph(owner), name(std::move(label)) {}
    std::reference_wrapper<Graph> graph;
    std::string name;
  };

  Op(OperatorIdentifier identifier, Settings opSettings);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  OpId id;
  OperatorIdentifier opid;
  Settings settings;
  std::unique_ptr<TensorIndexMap> input;
  std::unique_ptr<TensorIndexMap> output;

  template <typename Typed>
  bool isConvertibleTo() const {
    return dynamic_cast<const Typed*>(this) != nullptr;
  }
  const std::string& name() const { return settings.name; }
  void setName(const std::string& name);
  const Settings& getSettings() const { return settings; }
  std::string debugName() const;
  std::string str() const { return debugName(); }
  Graph& getGraph() const { return settings.graph; }
  Ir& getIr() const;

  bool hasInput(InIndex index) const { return input->hasIndex(index); }
  bool hasOutput(OutIndex index) const { return output->hasIndex(index); }
  int inTensorCount() const { return input->n(); }
  int outTensorCount() const { return output->n(); }
  /// These throw if there is no such input or output.
  TensorId inId(InIndex index) const { return input->id(index); }
  TensorId outId(OutIndex index) const { return output->id(index); }
  Tensor* inTensor(InIndex index) const { return input->tensor(index); }
  Tensor* outTensor(OutIndex index) const { return output->tensor(index); }
  const TensorInfo& inInfo(InIndex index) const { return inTensor(index)->info; }
  const TensorInfo& outInfo(OutIndex index) const { return outTensor(index)->info; }
  const Shape& inShape(InIndex index) const { return inInfo(index).shape(); }
  const Shape& outShape(OutIndex index) const { return outInfo(index).shape(); }

  void connectInTensor(InIndex index, const TensorId& tensor);
  /// The tensor must exist, and have no producer.
  void connectOutTensor(OutIndex index, const TensorId& tensor);
  void createAndConnectOutTensor(OutIndex index, const TensorId& tensor);
  void disconnectInTensor(InIndex index);
  void disconnectInTensor(Tensor* tensor);
  void disconnectOutTensor(Tensor* tensor);
  void disconnectAllInputs();
  void disconnectAllOutputs();
  /// Infers the outputs.
  void setup();

 private:
  /// Also notes that the operator has changed.
  detail::HandleTable& edit();
};

}  // namespace popart
