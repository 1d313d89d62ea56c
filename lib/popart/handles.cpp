// The handle classes. Each forwards to its table.
#include <algorithm>
#include <ranges>

#include "lib/popart/handle_table.h"

namespace popart {
namespace {

using kiln::InternalError;
using kiln::quote;

std::vector<TensorId> idsOf(const kiln::Tensors& tensors) {
  std::vector<TensorId> ids;
  for (const kiln::Tensor* tensor : tensors) ids.push_back(tensor->name());
  return ids;
}

bool holds(const Tensor& tensor, bool (kiln::Tensor::*property)() const) {
  const kiln::Tensor* native = detail::HandleTable::of(tensor.getGraph()).native().findTensor(tensor.id);
  return native && (native->*property)();
}

}  // namespace

int64_t TensorInfo::nelms() const {
  return std::ranges::count(shape_, -1) > 0 ? -1 : kiln::countElements(shape_);
}
int64_t TensorInfo::nbytes() const {
  return nelms() < 0 ? -1 : kiln::countBytes(detail::elementTypeOf(type_), shape_);
}

std::vector<Op*> Consumers::getOps() const {
  std::vector<Op*> ops;
  for (Op* consumer : handles_->consumersOf(*tensor_)) {
    if (std::ranges::count(ops, consumer) == 0) ops.push_back(consumer);
  }
  return ops;
}

int Consumers::getTotal() const { return static_cast<int>(handles_->consumersOf(*tensor_).size()); }

Graph& Tensor::getGraph() const { return consumers.handles_->graph(); }
bool Tensor::hasProducer() const { return consumers.handles_->producerOf(*this) != nullptr; }
bool Tensor::hasTensorData() const { return holds(*this, &kiln::Tensor::isWeight); }
bool Tensor::isGraphInput() const { return holds(*this, &kiln::Tensor::isInput); }
bool Tensor::isGraphOutput() const { return holds(*this, &kiln::Tensor::isOutput); }
TensorData* Tensor::tensorData() const { return consumers.handles_->dataOf(*this); }

Op* Tensor::getProducer() const {
  if (!hasProducer()) throw InternalError("the tensor ", quote(id), " has no producer");
  return consumers.handles_->producerOf(*this);
}

bool Tensors::contains(const TensorId& id) const { return handles_->contains(id); }
Tensor* Tensors::get(const TensorId& id) const { return handles_->tensor(id); }

void Tensors::addConstInit(const TensorId& id, const TensorInfo& info, const void* data) {
  const kiln::ElementType type = detail::elementTypeOf(info.dataType());
  std::string bytes(static_cast<const char*>(data), kiln::countBytes(type, info.shape()));
  handles_->native().addWeight({type, info.shape(), kiln::Buffer(std::move(bytes))}, id);
}

std::vector<Tensor*> TensorIndexMap::tensors() const {
  const auto values = tensors_ | std::views::values;
  return {values.begin(), values.end()};
}

Tensor* TensorIndexMap::tensor(int index) const {
  if (!hasIndex(index)) throw InternalError("the operator has no tensor at the index ", index);
  return tensors_.at(index);
}

Op::Op(OperatorIdentifier identifier, Settings opSettings)
    : id(static_cast<OpId>(opSettings.graph.get().handles_->native().getIr().nextOpId())),
      opid(std::move(identifier)),
      settings(std::move(opSettings)),
      input(std::make_unique<TensorIndexMap>()),
      output(std::make_unique<TensorIndexMap>()) {}

std::string Op::debugName() const {
  return kiln::describeNode(opid.type, name(), hasOutput(0) ? outId(0) : "");
}
Ir& Op::getIr() const { return getGraph().getIr(); }

detail::HandleTable& Op::edit() {
  detail::HandleTable& table = *getGraph().handles_;
  table.markEdited(*this);
  return table;
}

void Op::setName(const std::string& name) {
  edit();
  settings.name = name;
}

void Op::connectInTensor(InIndex index, const TensorId& tensor) {
  if (index < 0) throw InternalError("an input cannot have the index ", index);
  Tensor* source = edit().tensor(tensor);
  input->tensors_[index] = source;
}

void Op::connectOutTensor(OutIndex index, const TensorId& tensor) {
  Tensor* result = edit().tensor(tensor);
  if (result->hasProducer() || result->hasTensorData() || result->isGraphInput()) {
    throw InternalError(quote(tensor), " has a source already; disconnect it from its producer first");
  }
  output->tensors_[index] = result;
}

void Op::createAndConnectOutTensor(OutIndex index, const TensorId& tensor) {
  if (edit().contains(tensor)) throw InternalError("there are two tensors named ", quote(tensor));
  output->tensors_[index] = edit().addTensor(tensor);
}

void Op::disconnectInTensor(InIndex index) {
  edit();
  input->tensors_.erase(index);
}

void Op::disconnectInTensor(Tensor* tensor) {
  edit();
  std::erase_if(input->tensors_, [&](const auto& entry) { return entry.second == tensor; });
}

void Op::disconnectOutTensor(Tensor* tensor) {
  edit();
  std::erase_if(output->tensors_, [&](const auto& entry) { return entry.second == tensor; });
}

void Op::disconnectAllInputs() {
  for (Tensor* tensor : input->tensors()) disconnectInTensor(tensor);
}

void Op::disconnectAllOutputs() {
  for (Tensor* tensor : output->tensors()) disconnectOutTensor(tensor);
}

void Op::setup() { edit().build(*this); }

Ir& Graph::getIr() const { return handles_->workspace().ir(); }
const std::map<OpId, std::unique_ptr<Op>>& Graph::getOps() const { return handles_->allOps(); }
Tensors& Graph::getTensors() const { return handles_->tensors(); }
std::vector<TensorId> Graph::getInputIds() const { return idsOf(handles_->native().inputs()); }
std::vector<TensorId> Graph::getOutputIds() const { return idsOf(handles_->native().outputs()); }
OpId Graph::moveIntoGraph(std::unique_ptr<Op> op) { return handles_->adopt(std::move(op)); }
void Graph::eraseOp(OpId id) { handles_->erase(id); }

Op* Graph::getOp(OpId id) const {
  const auto& ops = getOps();
  if (!ops.contains(id)) throw InternalError("there is no operator with the id ", id);
  return ops.at(id).get();
}

void Graph::replaceTensor(const TensorId& old, const TensorId& replacement) const {
  for (Op* consumer : getTensor(old)->consumers.getOps()) {
    for (const auto& [index, tensor] : consumer->input->tensorMap()) {
      if (tensor->id == old) consumer->connectInTensor(index, replacement);
    }
  }
}

void Graph::connect(Op& op, const std::map<InIndex, TensorId>& inputs,
                    const std::map<OutIndex, TensorId>& outputs) const {
  for (const auto& [index, id] : inputs) op.connectInTensor(index, id);
  for (const auto& [index, id] : outputs) {
    if (!handles_->contains(id)) handles_->addTensor(id);
    op.connectOutTensor(index, id);
  }
  op.setup();
}

void Ir::serialise(SerialiseFormat /*format*/, std::stringstream& stream, bool /*useScheduler*/) const {
  stream << workspace_->native().serialise();
}

Graph& Ir::getMainGraph() const { return workspace_->tableOf(workspace_->native().getMainGraph()).graph(); }
TensorId Ir::createIntermediateTensorId(const TensorId& base) const {
  return workspace_->native().uniqueName(base);
}

std::vector<const Graph*> Ir::getAllGraphs() const {
  std::vector<const Graph*> graphs;
  for (kiln::Graph* graph : workspace_->native().getAllGraphs())
    graphs.push_back(&workspace_->tableOf(*graph).graph());
  return graphs;
}

bool Ir::isAnchored(const TensorId& id) const {
  const kiln::Tensor* tensor = workspace_->native().getMainGraph().findTensor(id);
  return tensor && tensor->isOutput();
}

}  // namespace popart
