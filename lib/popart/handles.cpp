// The handle classes. Each forwards to the object of kiln's that it stands for.
#include <algorithm>

#include "kiln/popart/handle_table.h"

namespace popart {
namespace {

std::vector<TensorId> idsOf(const kiln::Tensors& tensors) {
  std::vector<TensorId> ids;
  for (const kiln::Tensor* tensor : tensors) ids.push_back(tensor->name());
  return ids;
}

}  // namespace

int64_t TensorInfo::nelms() const {
  return std::ranges::count(shape_, -1) > 0 ? -1 : kiln::countElements(shape_);
}

std::vector<Op*> Consumers::getOps() const {
  std::vector<Op*> ops;
  for (const kiln::Op* consumer : handles_->native(id_).consumers()) {
    if (std::ranges::count(ops, handles_->handle(*consumer)) == 0) ops.push_back(handles_->handle(*consumer));
  }
  return ops;
}

int Consumers::getTotal() const { return static_cast<int>(handles_->native(id_).consumers().size()); }

bool Tensor::hasProducer() const { return consumers.handles_->native(id).producer() != nullptr; }
bool Tensor::hasTensorData() const { return consumers.handles_->native(id).isWeight(); }

Op* Tensor::getProducer() const {
  if (!hasProducer()) throw kiln::InternalError("the tensor ", kiln::quote(id), " has no producer");
  return consumers.handles_->handle(*consumers.handles_->native(id).producer());
}

const std::string& Op::name() const { return handles_->native(*this).name(); }
std::string Op::debugName() const { return describe(handles_->native(*this)); }
Graph& Op::getGraph() const { return handles_->graph(); }
Ir& Op::getIr() const { return handles_->ir(); }
bool Op::hasInput(InIndex index) const { return handles_->native(*this).input(index) != nullptr; }
bool Op::hasOutput(OutIndex index) const { return index >= 0 && index < outTensorCount(); }
int Op::outTensorCount() const { return static_cast<int>(handles_->native(*this).outputs().size()); }
TensorId Op::inId(InIndex index) const { return inTensor(index)->id; }
TensorId Op::outId(OutIndex index) const { return outTensor(index)->id; }

int Op::inTensorCount() const {
  const kiln::Tensors& inputs = handles_->native(*this).inputs();
  return static_cast<int>(std::ssize(inputs) - std::ranges::count(inputs, nullptr));
}

Tensor* Op::inTensor(InIndex index) const {
  if (!hasInput(index)) throw kiln::InternalError("the ", debugName(), " has no input ", index);
  return handles_->handle(*handles_->native(*this).input(index));
}

Tensor* Op::outTensor(OutIndex index) const {
  if (!hasOutput(index)) throw kiln::InternalError("the ", debugName(), " has no output ", index);
  return handles_->handle(*handles_->native(*this).output(index));
}

Ir& Graph::getIr() const { return handles_->ir(); }
const std::map<OpId, std::unique_ptr<Op>>& Graph::getOps() const { return handles_->ops(); }
Tensor* Graph::getTensor(const TensorId& id) const { return handles_->handle(handles_->native(id)); }
std::vector<TensorId> Graph::getInputIds() const { return idsOf(handles_->native().inputs()); }
std::vector<TensorId> Graph::getOutputIds() const { return idsOf(handles_->native().outputs()); }

Op* Graph::getOp(OpId id) const {
  const auto found = getOps().find(id);
  if (found == getOps().end()) throw kiln::InternalError("there is no operator with the id ", id);
  return found->second.get();
}

void Ir::serialise(SerialiseFormat /*format*/, std::stringstream& stream, bool /*useScheduler*/) const {
  stream << handles_->native().getIr().serialise();
}

Graph& Ir::getMainGraph() const { return handles_->graph(); }
std::vector<const Graph*> Ir::getAllGraphs() const { return {&getMainGraph()}; }

bool Ir::isAnchored(const TensorId& id) const {
  const kiln::Tensor* tensor = handles_->native().findTensor(id);
  return tensor && tensor->isOutput();
}

}  // namespace popart
