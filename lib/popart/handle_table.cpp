#include "lib/popart/handle_table.h"

#include <algorithm>
#include <ranges>

#include "lib/support/error_context.h"

namespace popart::detail {

using kiln::InternalError;
using kiln::quote;

HandleTable::HandleTable(Workspace& workspace, kiln::Graph& graph) : workspace_(workspace), native_(graph) {
  graph_.handles_ = this;
  tensorSet_.handles_ = this;
}

kiln::Tensor* HandleTable::native(const TensorId& id) const {
  return drafts_.contains(id) ? drafts_.at(id) : native_.findTensor(id);
}

Op* HandleTable::handle(kiln::Op& op) {
  if (scaffolding_.contains(&op)) return nullptr;
  const auto id = static_cast<OpId>(op.id());
  if (!origins_.emplace(id, &op).second) return ops_.contains(id) ? ops_.at(id).get() : nullptr;
  const size_t dot = op.type().rfind('.');
  const std::string domain = dot == std::string::npos ? "ai.onnx" : op.type().substr(0, dot);
  Op& made =
      *(ops_[id] = makeOp({domain, op.type().substr(dot + 1), kiln::canonicalOpset}, {graph_, op.name()}));
  made.id = id;
  const auto fill = [&](TensorIndexMap& map, const kiln::Tensors& tensors) {
    for (int i = 0; i < std::ssize(tensors); ++i) {
      if (tensors[i]) map.tensors_[i] = tensor(tensors[i]->name());
    }
  };
  fill(*made.input, op.inputs());
  fill(*made.output, op.outputs());
  return &made;
}

const std::map<OpId, std::unique_ptr<Op>>& HandleTable::allOps() {
  for (kiln::Op* op : native_.ops()) handle(*op);
  return ops_;
}

Tensor* HandleTable::tensor(const TensorId& id) {
  if (!contains(id)) throw InternalError("there is no tensor ", quote(id));
  return tensors_.contains(id) ? &tensors_.at(id) : addTensor(id);
}

Tensor* HandleTable::addTensor(const TensorId& id) {
  Tensor& made = tensors_[id];
  made.id = id;
  if (const kiln::Tensor* known = native(id)) made.info = infoOf(*known);
  made.consumers.handles_ = this;
  made.consumers.tensor_ = &made;
  native_.getIr().reserveName(id);
  return &made;
}

TensorData* HandleTable::dataOf(const Tensor& tensor) {
  if (!tensor.hasTensorData()) throw InternalError(quote(tensor.id), " is not a weight, so it has no data");
  const std::string_view bytes = native(tensor.id)->data().bytes().view();
  const auto [place, isNew] = weights_.try_emplace(tensor.id);
  if (isNew) place->second.bytes_.assign(bytes.begin(), bytes.end());
  return &place->second;
}

Op* HandleTable::producerOf(const Tensor& tensor) {
  for (Op* op : edited_ | std::views::values) {
    if (std::ranges::count(op->output->tensors(), &tensor) > 0) return op;
  }
  const kiln::Tensor* original = native_.findTensor(tensor.id);
  Op* op = original && original->producer() ? handle(*original->producer()) : nullptr;
  return op && !edited_.contains(op->id) ? op : nullptr;
}

std::vector<Op*> HandleTable::consumersOf(const Tensor& tensor) {
  std::vector<Op*> ops;
  if (const kiln::Tensor* original = native_.findTensor(tensor.id)) {
    for (kiln::Op* consumer : original->consumers()) {
      if (Op* op = handle(*consumer); op && !edited_.contains(op->id)) ops.push_back(op);
    }
  }
  for (Op* op : edited_ | std::views::values)
    ops.insert(ops.end(), std::ranges::count(op->input->tensors(), &tensor), op);
  return ops;
}

OpId HandleTable::adopt(std::unique_ptr<Op> op) {
  const OpId id = op->id;
  markEdited(*op);
  ops_[id] = std::move(op);
  return id;
}

void HandleTable::erase(OpId id) {
  auto entry = ops_.extract(id);
  if (!entry) throw InternalError("there is no operator with the id ", id);
  edited_.erase(id);
  erased_.push_back(std::move(entry.mapped()));
}

kiln::Op* HandleTable::build(Op& op) {
  kiln::OpSpec spec{op.opid.domain == "ai.onnx" ? op.opid.type : op.opid.domain + '.' + op.opid.type,
                    {},
                    {},
                    kiln::Strings(op.output->n()),
                    op.name()};
  if (origins_.contains(op.id)) spec.attributes = origins_.at(op.id)->attributes();
  for (const auto& [index, input] : op.input->tensorMap()) {
    spec.inputs.resize(index + 1);
    spec.inputs[index] = native(input->id);
    if (!spec.inputs[index])
      throw InternalError("the ", op.debugName(), " reads ", quote(input->id),
                          ", whose producer is not set up");
  }
  kiln::Op* built = kiln::withContext(op.debugName(), [&] { return native_.addOp(std::move(spec)); });
  scaffolding_.insert(built);
  for (int i = 0; i < op.output->n(); ++i)
    op.outTensor(i)->info = infoOf(*(drafts_[op.outId(i)] = built->output(i)));
  return built;
}

void HandleTable::buildAfterProducers(Op& op, std::map<OpId, kiln::Op*>& built) {
  if (!built.emplace(op.id, nullptr).second) {
    if (!built.at(op.id)) throw InternalError("the graph has a cycle through the ", op.debugName());
    return;
  }
  for (const Tensor* input : op.input->tensors()) {
    if (Op* producer = producerOf(*input); producer && edited_.contains(producer->id))
      buildAfterProducers(*producer, built);
  }
  built[op.id] = build(op);
}

bool HandleTable::commitWeights() {
  bool changed = false;
  for (const auto& [id, copy] : weights_) {
    const kiln::Array& old = native(id)->data();
    const std::string_view bytes(copy.bytes_.data(), copy.bytes_.size());
    if (bytes == old.bytes().view()) continue;
    native_.makeWeight(native(id), {old.type(), old.shape(), kiln::Buffer(std::string(bytes))});
    changed = true;
  }
  return changed;
}

bool HandleTable::commit() {
  const bool changed = commitWeights() || !edited_.empty() || !erased_.empty();
  for (kiln::Op* draft : scaffolding_) native_.eraseOp(draft);
  drafts_.clear();
  std::map<OpId, kiln::Op*> built;
  for (Op* op : edited_ | std::views::values) buildAfterProducers(*op, built);
  for (const auto& [id, fresh] : drafts_) {
    if (kiln::Tensor* old = native_.findTensor(id)) {
      native_.replaceUses(old, fresh);
    } else {
      native_.rename(fresh, id);
    }
  }
  for (const auto& [id, origin] : origins_) {
    if (edited_.contains(id) || !ops_.contains(id)) native_.eraseOp(origin);
  }
  return changed;
}

HandleTable& Workspace::tableOf(kiln::Graph& graph) {
  const auto found =
      std::ranges::find_if(tables_, [&](const HandleTable& table) { return &table.native() == &graph; });
  return found == tables_.end() ? tables_.emplace_back(*this, graph) : *found;
}

bool Workspace::commit() {
  bool changed = false;
  for (HandleTable& table : tables_) changed = table.commit() || changed;
  return changed;
}

}  // namespace popart::detail
