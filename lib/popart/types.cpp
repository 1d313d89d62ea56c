// What PopART calls kiln's element types and operators.
#include <algorithm>

#include <popart/typed_ops.hpp>

#include "lib/popart/handle_table.h"

namespace popart::detail {
namespace {

const std::map<kiln::ElementType, DataType>& dataTypes() {
  using enum kiln::ElementType;
  static const std::map<kiln::ElementType, DataType> types{
      {Uint8, DataType::UINT8},   {Int8, DataType::INT8},       {Uint16, DataType::UINT16},
      {Int16, DataType::INT16},   {Int32, DataType::INT32},     {Int64, DataType::INT64},
      {Uint32, DataType::UINT32}, {Uint64, DataType::UINT64},   {Bool, DataType::BOOL},
      {Float32, DataType::FLOAT}, {Float16, DataType::FLOAT16}, {Bfloat16, DataType::BFLOAT16},
      {Float64, DataType::DOUBLE}};
  return types;
}

template <typename Typed>
std::unique_ptr<Op> make(const OperatorIdentifier& identifier, const Op::Settings& settings) {
  return std::make_unique<Typed>(identifier, settings);
}

}  // namespace

std::unique_ptr<Op> makeOp(const OperatorIdentifier& identifier, const Op::Settings& settings) {
  static const std::map<std::string, decltype(&make<Op>)> makers{
      {"Abs", make<AbsOp>},      {"Add", make<AddOp>},         {"Conv", make<ConvOp>},
      {"Div", make<DivOp>},      {"Exp", make<ExpOp>},         {"Identity", make<IdentityOp>},
      {"Log", make<LogOp>},      {"MatMul", make<MatMulOp>},   {"Mul", make<MulOp>},
      {"Neg", make<NegateOp>},   {"Pow", make<PowOp>},         {"Reciprocal", make<ReciprocalOp>},
      {"Relu", make<ReluOp>},    {"Sigmoid", make<SigmoidOp>}, {"Sqrt", make<SqrtOp>},
      {"Sub", make<SubtractOp>}, {"Tanh", make<TanhOp>}};
  return (makers.contains(identifier.type) ? makers.at(identifier.type) : make<Op>)(identifier, settings);
}

TensorInfo infoOf(const kiln::Tensor& tensor) {
  Shape shape;
  for (const kiln::Expr& extent : tensor.shape())
    shape.push_back(extent.isConstant() ? extent.constant() : -1);
  return {dataTypes().contains(tensor.type()) ? dataTypes().at(tensor.type()) : DataType::UNDEFINED, shape};
}

kiln::ElementType elementTypeOf(DataType type) {
  for (const auto& [own, theirs] : dataTypes()) {
    if (theirs == type) return own;
  }
  throw kiln::InternalError("the data type is undefined");
}

}  // namespace popart::detail
