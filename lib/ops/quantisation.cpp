// Quantised operators. Their matmuls and convolutions are exact, in int32.
#include "lib/ops/common.h"
#include "lib/ops/properties.h"

namespace kiln::ops {
namespace {

using enum Opcode;
using enum ElementType;

/// A scale or a zero point of a tensor of `shape`: one for all, one for each slice along `axis`, or one for
/// each block along it.
Value parameterAt(OpBuilder& op, size_t index, const Shape& shape, const Indices& at, int64_t axis,
                  int64_t block = 0) {
  if (product(op.input(index).shape) == 1) return scalarInput(op, index);
  const size_t along = toAxis(axis, shape.size());
  if (block <= 0) return requireShape(op, index, {shape[along]})({at[along]});
  return requireShape(op, index, replaced(shape, along, ceilDiv(shape[along], block)))(
      replaced(at, along, floorDiv(at[along], block)));
}

Value linearParameter(OpBuilder& op, size_t index, const Indices& at) {
  return parameterAt(op, index, op.input(0).shape, at, op.attributes().integer("axis", 1),
                     op.attributes().integer("block_size", 0));
}

Value saturated(const Value& steps, const Value& zero, ElementType type) {
  const auto bound = [&](Scalar limit) { return cast(literal(type, limit), steps.type()); };
  const Value whole = apply(Round, steps) + cast(zero, steps.type());
  return cast(where(apply(IsNan, whole), bound(lowestScalar(type)),
                    clip(whole, bound(lowestScalar(type)), bound(highestScalar(type)))),
              type);
}

void quantise(OpBuilder& op) {
  const Stage& x = op.input(0);
  const ElementType type = op.hasInput(2) ? op.input(2).type : typeAttribute(op, "output_dtype", Uint8);
  const ElementType scaleType = op.input(1).type;
  const ElementType precision =
      typeAttribute(op, "precision", isReal(scaleType) && byteSize(scaleType) > 1 ? scaleType : Float32);
  op.output(type, x.shape, [&](const Indices& at) {
    const Value steps = cast(cast(x(at), precision) / cast(linearParameter(op, 1, at), precision), precision);
    if (!op.hasInput(2))
      return isReal(type) ? converted(op, steps, type) : saturated(steps, number(type, 0), type);
    const Value zero = linearParameter(op, 2, at);
    return isReal(type) ? converted(op, steps + cast(zero, steps.type()), type)
                        : saturated(steps, zero, type);
  });
}

void dequantise(OpBuilder& op) {
  const Stage& x = op.input(0);
  const ElementType type = typeAttribute(op, "output_dtype", op.input(1).type);
  op.output(type, x.shape, [&](const Indices& at) {
    Value steps = cast(x(at), Float32);
    if (op.hasInput(2)) steps = steps - cast(linearParameter(op, 2, at), Float32);
    return cast(steps * cast(linearParameter(op, 1, at), Float32), type);
  });
}

void quantiseDynamically(OpBuilder& op) {
  const Stage& x = op.input(0);
  const auto extreme = [&](Opcode combiner) {
    const Stage& stage = reduceAxes(op, x.type, x.shape, axisRange(0, x.rank()), combiner, std::cref(x));
    return apply(combiner, stage(Indices(x.rank())), number(x.type, 0));
  };
  const Value low = extreme(Min);
  const Value span = extreme(Max) - low;
  const Stage& scale =
      op.compute(Float32, {}, [&](const Indices&) { return where(equal(span, 0), 1, span / 255); });
  const Stage& zero = op.compute(
      Uint8, {}, [&](const Indices&) { return saturated(-low / scale({}), number(Uint8, 0), Uint8); });
  op.output(Uint8, x.shape, [&](const Indices& at) { return saturated(x(at) / scale({}), zero({}), Uint8); });
  op.setOutput(1, scale);
  op.setOutput(2, zero);
}

/// Like `parameterAt`, but the parameters of a matmul may also have batch axes.
Value matMulParameter(OpBuilder& op, size_t index, const Shape& shape, const Indices& at, int64_t axis) {
  const Stage& parameter = op.input(index);
  if (parameter.rank() < 2) return parameterAt(op, index, shape, at, axis);
  requireBroadcastable(op, parameter.shape, shape);
  return loadBroadcast(parameter, at, shape);
}

const Stage& centred(OpBuilder& op, const Stage& x, size_t zeroIndex, int64_t axis) {
  const ElementType type = isReal(x.type) ? Float32 : Int32;
  return op.compute(type, x.shape, [&](const Indices& at) {
    const Value value = cast(x(at), type);
    return op.hasInput(zeroIndex) ? value - cast(matMulParameter(op, zeroIndex, x.shape, at, axis), type)
                                  : value;
  });
}

/// The QLinear operators have their scales at 1, 4 and 6, and the result's zero point at 7.
void outputRequantised(OpBuilder& op, const Stage& sums, int64_t rowAxis, int64_t columnAxis) {
  const ElementType type = op.input(7).type;
  op.output(type, sums.shape, [&](const Indices& at) {
    const auto scale = [&](size_t index, int64_t axis) {
      return cast(matMulParameter(op, index, sums.shape, at, axis), Float32);
    };
    const Value steps =
        cast(sums(at), Float32) * (scale(1, rowAxis) * scale(4, columnAxis) / scale(6, rowAxis));
    const Value zero = matMulParameter(op, 7, sums.shape, at, rowAxis);
    return isReal(type) ? converted(op, steps + zero, type) : saturated(steps, zero, type);
  });
}

}  // namespace

void registerQuantisation() {
  registerOp("DequantizeLinear", dequantise);
  registerOp("DynamicQuantizeLinear", quantiseDynamically);
  registerOp("QuantizeLinear", quantise);
  registerOp("ConvInteger", [](OpBuilder& op) {
    op.setOutput(0,
                 convolve(op, centred(op, op.input(0, 3), 2, 1), centred(op, op.input(1, 3), 3, 0), nullptr));
  });
  registerOp("MatMulInteger", [](OpBuilder& op) {
    op.setOutput(
        0, multiplyMatrices(op, centred(op, op.input(0, 1), 2, -2), centred(op, op.input(1, 1), 3, -1)));
  });
  registerOp("QLinearConv", [](OpBuilder& op) {
    const Stage* bias = op.hasInput(8) ? &op.input(8, 1, 1) : nullptr;
    outputRequantised(
        op, convolve(op, centred(op, op.input(0, 3), 2, 1), centred(op, op.input(3, 3), 5, 0), bias), 1, 1);
  });
  registerOp("QLinearMatMul", [](OpBuilder& op) {
    outputRequantised(
        op, multiplyMatrices(op, centred(op, op.input(0, 1), 2, -2), centred(op, op.input(3, 1), 5, -1)), -2,
        -1);
  });
  registerProperties({"DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear"}, {FixedTypes});
}

}  // namespace kiln::ops
