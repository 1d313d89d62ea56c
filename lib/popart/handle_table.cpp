#include "kiln/popart/handle_table.h"

namespace popart::detail {
namespace {

DataType dataTypeOf(kiln::ElementType type) {
  using enum kiln::ElementType;
  static const std::map<kiln::ElementType, DataType> types{
      {Uint8, DataType::UINT8},   {Int8, DataType::INT8},       {Uint16, DataType::UINT16},
      {Int16, DataType::INT16},   {Int32, DataType::INT32},     {Int64, DataType::INT64},
      {Uint32, DataType::UINT32}, {Uint64, DataType::UINT64},   {Bool, DataType::BOOL},
      {Float32, DataType::FLOAT}, {Float16, DataType::FLOAT16}, {Bfloat16, DataType::BFLOAT16},
      {Float64, DataType::DOUBLE}};
  return types.contains(type) ? types.at(type) : DataType::UNDEFINED;
}

}  // namespace

HandleTable::HandleTable(kiln::Graph& graph) : native_(graph) {
  ir_.handles_ = this;
  graph_.handles_ = this;
  for (kiln::Op* op : graph.ops()) {
    auto handle = std::make_unique<Op>();
    handle->id = static_cast<OpId>(op->id());
    handle->opid = {"ai.onnx", op->type(), kiln::canonicalOpset};
    handle->handles_ = this;
    const OpId id = handle->id;
    nativeOps_[id] = op;
    ops_[id] = std::move(handle);
  }
}

kiln::Tensor& HandleTable::native(const TensorId& id) const {
  kiln::Tensor* tensor = native_.findTensor(id);
  if (!tensor) throw kiln::InternalError("there is no tensor ", kiln::quote(id));
  return *tensor;
}

Tensor* HandleTable::handle(const kiln::Tensor& tensor) {
  const auto [place, isNew] = tensors_.try_emplace(tensor.name());
  Tensor& handle = place->second;
  if (isNew) {
    Shape shape;
    for (const kiln::Expr& extent : tensor.shape())
      shape.push_back(extent.isConstant() ? extent.constant() : -1);
    handle.id = handle.consumers.id_ = tensor.name();
    handle.info = {dataTypeOf(tensor.type()), shape};
    handle.consumers.handles_ = this;
  }
  return &handle;
}

}  // namespace popart::detail
