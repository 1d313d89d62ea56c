// What onnxruntime's quantisers write. Weights keep their bit width, and go through a DequantizeLinear.
#include <algorithm>

#include "kiln/ir/inference.h"
#include "lib/onnx/microsoft/packed_codes.h"
#include "lib/onnx/opsets/opsets.h"

namespace kiln {
namespace {

using enum ElementType;

Tensors matMulNBits(NodeExpansion& b) {
  const int64_t depth = b.attributes.get<int64_t>("K");
  const int64_t width = b.attributes.get<int64_t>("N");
  const int64_t bits = b.attributes.integer("bits", 4);
  const int64_t blockSize = b.attributes.get<int64_t>("block_size");
  expectCodeBits(bits);
  if (std::min({depth, width, blockSize}) < 1 || blockSize > Expr::largestSize)
    throw InputError("its K, N and block_size must be positive sizes");
  const Array codes = unpackTransposed(constantInput(b, 1), width, depth, bits);
  const int64_t blocks = (depth + blockSize - 1) / blockSize;
  const auto byBlock = [&](Tensor* table) {
    return b.add("Transpose", {b.add("Reshape", {table, Integers{width, blocks}})});
  };
  const auto dequantised = [&](const Source& scales, const Source& zeroPoints) {
    return b.add("DequantizeLinear", {codes, scales, zeroPoints}, {{"axis", 0}, {"block_size", blockSize}});
  };
  Tensor* scales = byBlock(b.input(2));
  const bool hasIntegerZeros = !b.optional(3) || !isReal(b.input(3)->type());
  const auto integerZeros = [&] {
    if (b.optional(3)) return unpackTransposed(constantInput(b, 3), width, blocks, bits);
    return middleCodes({blocks, width}, bits);
  };
  Tensor* weights = nullptr;
  if (b.optional(4)) {
    // g_idx gives the block of each row, so a block's rows need not be consecutive.
    const auto asFloats = [&](const Array& data) {
      return b.add("DequantizeLinear", {data, b.scalar(scales, 1)});
    };
    const auto byRow = [&](Tensor* table) {
      return b.add("Gather", {table, b.cut(b.input(4, 1), 0, 0, depth)});
    };
    Tensor* zeros = hasIntegerZeros ? asFloats(integerZeros()) : byBlock(b.input(3));
    weights = b.add("Mul", {b.add("Sub", {asFloats(codes), byRow(zeros)}), byRow(scales)});
  } else if (hasIntegerZeros) {
    weights = dequantised(scales, integerZeros());
  } else {
    // DequantizeLinear has only integer zero points, so each block's offset is subtracted afterwards.
    Tensor* offsets = b.add("Unsqueeze", {b.add("Mul", {byBlock(b.input(3)), scales}), Integers{1}});
    offsets = b.add("Reshape", {b.add("Expand", {offsets, Integers{1, blockSize, 1}}), Integers{-1, width}});
    weights = b.add("Sub", {dequantised(scales, static_cast<Tensor*>(nullptr)),
                            b.add("Slice", {offsets, Integers{0}, Integers{depth}})});
  }
  return {b.plus(b.add("MatMul", {b.input(0), weights}), b.optional(5))};
}

/// The codes that are packed into each byte along the last axis, from the low bits up unless `highFirst`.
Tensor* unpackedCodes(NodeExpansion& b, Tensor* bytes, int64_t bits, bool highFirst = false) {
  Tensor* integers = b.cast(bytes, Int32);
  if (bits == 8) return integers;
  Integers places;
  for (int64_t shift = 0; shift < 8; shift += bits) places.push_back(int64_t{1} << shift);
  if (highFirst) std::ranges::reverse(places);
  Tensor* shifted =
      b.add("Div", {b.withAxes(integers, {-1}), Array::ofIntegers(Int32, {std::ssize(places)}, places)});
  Tensor* codes = b.add("Mod", {shifted, static_cast<double>(1 << bits)});
  Integers factors(bytes->rank(), 1);
  factors.back() = std::ssize(places);
  return b.add("Reshape", {codes, b.add("Mul", {b.add("Shape", {bytes}), factors})}, {{"allowzero", 1}});
}

/// Rows of a uint8 table, which are gathered before they are unpacked. A table that is tied to a MatMulNBits
/// is a Reshape of its weight, so it need not be a constant.
Tensor* packedRows(NodeExpansion& b, Tensor* indices) {
  const int64_t bits = b.attributes.integer("bits", 4);
  const int64_t blockSize = b.attributes.integer("block_size", 128);
  const int64_t last = std::ssize(b.input(0)->shape()) - 1;
  expectCodeBits(bits);
  if (last < 1 || positiveAxis(b.attributes.integer("gather_axis", 0), last + 1) != 0 ||
      positiveAxis(b.attributes.integer("quantize_axis", 1), last + 1) != last || blockSize < 1) {
    throw InputError("uint8 data must be gathered along its first axis, and be in blocks along its last");
  }
  const auto rowsOf = [&](Tensor* table) {
    return table->shape()[0] == 1 ? b.add("Squeeze", {table, Integers{0}})
                                  : b.add("Gather", {table, indices});
  };
  Tensor* codes = unpackedCodes(b, b.add("Gather", {b.input(0), indices}), bits);
  Tensor* blocks = b.add("Div", {b.upTo(b.sizeOf(codes, -1)), wholeNumber(blockSize)});
  const auto byCode = [&](Tensor* byBlock) { return b.add("Gather", {byBlock, blocks}, {{"axis", -1}}); };
  Tensor* zeros = b.optional(3) ? byCode(unpackedCodes(b, rowsOf(b.input(3, last + 1)), bits))
                                : b.scalar(codes, 1 << (bits - 1));
  Tensor* scales = byCode(rowsOf(b.input(2, last + 1)));
  return b.add("Mul", {b.cast(b.add("Sub", {codes, zeros}), scales->type()), scales});
}

/// Rows of a table of 4-bit integers or of low-precision floats.
Tensor* dequantisedRows(NodeExpansion& b, Tensor* indices, int64_t axis) {
  Tensor* data = b.input(0);
  if (const int64_t bits = b.attributes.integer("bits", 4);
      bits != bitSize(data->type()) && !isReal(data->type()))
    throw InputError("its attribute 'bits' is ", bits, ", but its data is ", data->type());
  const int64_t blockAxis = positiveAxis(b.attributes.integer("quantize_axis", 1), data->rank());
  if (!isStatic(data->shape()) || blockAxis < 0 || blockAxis >= std::ssize(data->shape()))
    throw InputError("its data must have a static shape, with its quantize_axis in range");
  const int64_t stated = b.attributes.integer("block_size", 128);
  const int64_t blockSize = stated == 0 ? data->shape()[blockAxis].constant() : stated;
  Tensor* scales = b.add("Expand", {b.input(2), evaluate(replaced(data->shape(), blockAxis, 1))});
  Tensor* table = b.add("DequantizeLinear", {data, scales, b.optional(3)},
                        {{"axis", blockAxis}, {"block_size", blockSize}});
  return b.add("Gather", {table, indices}, {{"axis", axis}});
}

Tensors gatherInBlocks(NodeExpansion& b) {
  const int64_t axis = positiveAxis(b.attributes.integer("gather_axis", 0), b.input(0)->rank());
  // An index that is out of range gives zeros.
  Tensor* indices = b.toInt64(b.input(1));
  Tensor* count = b.sizeOf(b.input(0), axis);
  Tensor* isInside = b.add(
      "And", {b.add("Less", {indices, count}), b.add("GreaterOrEqual", {indices, b.add("Neg", {count})})});
  Tensor* safe = b.add("Where", {isInside, indices, 0.0});
  Tensor* rows = b.input(0)->type() == Uint8 ? packedRows(b, safe) : dequantisedRows(b, safe, axis);
  const Integers trailing = axesFrom(axis + std::ssize(indices->shape()), rows->rank());
  return {b.add("Where", {trailing.empty() ? isInside : b.withAxes(isInside, trailing), rows, 0.0})};
}

/// The weights are bitsandbytes' 4-bit floats or normal floats, and a block may span several rows.
Tensors matMulBnb4(NodeExpansion& b) {
  static const std::array<std::vector<double>, 2> levels{{
      {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5,
       -1.0 / 6, -0.25},
      {-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0, 0.07958030,
       0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1},
  }};
  const int64_t kind = b.attributes.get<int64_t>("quant_type");
  if (kind != 0 && kind != 1) throw InputError("its quant_type is ", kind, ", and kiln takes 0 or 1");
  const Integers shape{b.attributes.get<int64_t>("N"), b.attributes.get<int64_t>("K")};
  Tensor* codes = unpackedCodes(b, b.add("Reshape", {b.input(1), Integers{-1}}), 4, true);
  codes = b.cut(codes, 0, 0, countElements(shape));
  Tensor* blocks =
      b.add("Div", {b.upTo(b.sizeOf(codes, 0)), wholeNumber(b.attributes.get<int64_t>("block_size"))});
  Tensor* values = b.add("Gather", {Array::ofReals(b.input(2)->type(), {16}, levels[kind]), codes});
  Tensor* weights =
      b.add("Reshape", {b.add("Mul", {values, b.add("Gather", {b.input(2, 1), blocks})}), shape});
  return {b.add("MatMul",
                {b.input(0), b.attributes.flag("transB", true) ? b.add("Transpose", {weights}) : weights})};
}

/// onnxruntime also quantises the hidden state at each step. Here that stays a float, which is nearer to the
/// model before it was quantised.
Tensors dynamicLstm(NodeExpansion& b) {
  const auto weights = [&](size_t index, size_t scaleIndex) {
    const auto byColumn = [&](Tensor* table) {
      return b.withAxes(b.cast(table, Float32), table->rank() == 2 ? Integers{1} : Integers{-2, -1});
    };
    Tensor* centred = b.add("Sub", {b.cast(b.input(index, 3), Float32), byColumn(b.input(scaleIndex + 1))});
    return b.permuted(b.add("Mul", {centred, byColumn(b.input(scaleIndex))}), {0, 2, 1});
  };
  const Tensors quantised = b.addOp("DynamicQuantizeLinear", {b.input(0)}, {}, 3)->outputs();
  Tensor* x = b.add("DequantizeLinear", {quantised.begin(), quantised.end()});
  return b
      .addOp("LSTM",
             {x, weights(1, 8), weights(2, 10), b.optional(3), b.optional(4), b.optional(5), b.optional(6),
              b.optional(7)},
             b.attributes, b.outputCount())
      ->outputs();
}

Tensor* scaledMatMul(NodeExpansion& b, const Tensors& operands, Tensor* leftScale, Tensor* rightScale) {
  Tensor* sums = b.add("MatMulInteger", {operands.begin(), operands.end()});
  return b.add("Mul",
               {b.add("Cast", {sums}, toType(leftScale->type())), b.add("Mul", {leftScale, rightScale})});
}

Tensors dynamicMatMul(NodeExpansion& b) {
  const Op* left = b.addOp("DynamicQuantizeLinear", {b.input(0)}, {}, 3);
  return {b.plus(scaledMatMul(b, {left->output(0), b.input(1), left->output(2), b.optional(3)},
                              left->output(1), b.input(2)),
                 b.optional(4))};
}

Tensors matMulInteger16(NodeExpansion& b) {
  const bool isUnsigned = b.input(0)->type() == Uint16 && b.input(1)->type() == Uint16;
  const ElementType type = isUnsigned ? Uint32 : Int32;
  return {b.add("MatMul", {b.cast(b.input(0), type), b.cast(b.input(1), type)})};
}

Tensors matMulIntegerToFloat(NodeExpansion& b) {
  return {
      b.plus(scaledMatMul(b, {b.input(0), b.input(1), b.optional(4), b.optional(5)}, b.input(2), b.input(3)),
             b.optional(6))};
}

/// The input at `index`, whose scale and zero point follow it.
Tensor* dequantisedInput(NodeExpansion& b, size_t index, int64_t axis = 1) {
  return b.add("DequantizeLinear", {b.input(index), b.input(index + 1), b.optional(index + 2)},
               {{"axis", axis}});
}

/// Quantises by the scale at `index` and the zero point after it, which defaults to a 0 of input `like`'s
/// type.
Tensors requantised(NodeExpansion& b, Tensor* values, size_t index, size_t like = 0) {
  const Source zero =
      b.optional(index + 1) ? Source(b.input(index + 1)) : Array::ofIntegers(b.input(like)->type(), {}, {0});
  return {b.add("QuantizeLinear", {values, b.input(index), zero})};
}

/// QLinearX is X between a dequantisation and a quantisation.
Expander between(const std::string& type, size_t operandCount) {
  return [=](NodeExpansion& b) {
    std::vector<Source> operands;
    for (size_t i = 0; i < operandCount; ++i) operands.emplace_back(dequantisedInput(b, 3 * i));
    return requantised(b, b.add(type, operands, b.attributes), 3 * operandCount);
  };
}

Expander pool(const std::string& type) {
  return [=](NodeExpansion& b) {
    const Attributes attributes = b.without({"channels_last"});
    Tensor* x = dequantisedInput(b, 0);
    if (!b.attributes.flag("channels_last")) return requantised(b, b.add(type, {x}, attributes), 3);
    return requantised(b, b.channelsLast(b.add(type, {b.channelsFirst(x)}, attributes)), 3);
  };
}

Tensors convolution(NodeExpansion& b) {
  const bool isLast = b.attributes.flag("channels_last");
  std::vector<Source> inputs(b.inputs().begin(), b.inputs().end());
  if (isLast) inputs[0] = b.channelsFirst(b.input(0));
  Tensor* y = b.add("QLinearConv", inputs, b.without({"channels_last"}));
  return {isLast ? b.channelsLast(y) : y};
}

Tensors selection(NodeExpansion& b) {
  return requantised(b, b.add("Where", {b.input(0), dequantisedInput(b, 1), dequantisedInput(b, 4)}), 7, 1);
}

Tensors softmax(NodeExpansion& b) {
  const OpSpec spec{"Softmax", {dequantisedInput(b, 0)}, {{"axis", b.attributes.integer("axis", -1)}}};
  return requantised(b, addUpgraded(b.graph(), spec, b.attributes.integer("opset", 13))[0], 3);
}

Tensors concatenation(NodeExpansion& b) {
  std::vector<Source> parts;
  for (size_t index = 2; b.optional(index); index += 3) parts.emplace_back(dequantisedInput(b, index));
  return requantised(b, b.add("Concat", parts, b.attributes), 0, 2);
}

Tensors quantisedGemm(NodeExpansion& b) {
  const auto operand = [&](size_t index, const char* flag) {
    return b.attributes.flag(flag) ? b.add("Transpose", {b.input(index, 2)}) : b.input(index, 2);
  };
  Tensor* sums = b.plus(
      b.add("MatMulInteger", {operand(0, "transA"), operand(3, "transB"), b.optional(2), b.optional(5)}),
      b.optional(6));
  Tensor* scale =
      b.add("Mul", {b.add("Mul", {b.input(1), double{b.attributes.real("alpha", 1)}}), b.input(4)});
  Tensor* result = b.add("Mul", {b.add("Cast", {sums}, toType(Float32)), scale});
  return b.optional(7) ? requantised(b, result, 7) : Tensors{result};
}

}  // namespace

OperatorTable quantisedOperators() {
  return {
      {"DequantizeLinear", {asAtOpset("DequantizeLinear", canonicalOpset), 3, {"axis"}}},
      {"DynamicQuantizeLSTM",
       {dynamicLstm,
        12,
        {"activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size",
         "input_forget"}}},
      {"DynamicQuantizeMatMul", {dynamicMatMul, 5}},
      {"GatherBlockQuantized", {gatherInBlocks, 4, {"bits", "block_size", "gather_axis", "quantize_axis"}}},
      // training_mode only says whether a gradient will be wanted.
      {"MatMulBnb4", {matMulBnb4, 3, {"K", "N", "block_size", "quant_type", "training_mode", "transB"}}},
      {"MatMulInteger16", {matMulInteger16, 2}},
      {"MatMulIntegerToFloat", {matMulIntegerToFloat, 7}},
      // accuracy_level only permits less precision. A prepacked weight is in a layout of onnxruntime's CUDA
      // kernels.
      {"MatMulNBits",
       {matMulNBits, 6, {"K", "N", "accuracy_level", "bits", "block_size"}, {{"weight_prepacked", 0}}}},
      {"QGemm", {quantisedGemm, 9, {"alpha", "transA", "transB"}}},
      {"QLinearAdd", {between("Add", 2), 8}},
      {"QLinearAveragePool",
       {pool("AveragePool"),
        5,
        {"auto_pad", "ceil_mode", "channels_last", "count_include_pad", "kernel_shape", "pads", "strides"}}},
      {"QLinearConcat", {concatenation, SIZE_MAX, {"axis"}}},
      {"QLinearConv",
       {convolution,
        9,
        {"auto_pad", "channels_last", "dilations", "group", "kernel_shape", "pads", "strides"}}},
      {"QLinearGlobalAveragePool", {pool("GlobalAveragePool"), 5, {"channels_last"}}},
      {"QLinearLeakyRelu", {between("LeakyRelu", 1), 5, {"alpha"}}},
      {"QLinearMul", {between("Mul", 2), 8}},
      {"QLinearSigmoid", {between("Sigmoid", 1), 5}},
      {"QLinearSoftmax", {softmax, 5, {"axis", "opset"}}},
      {"QLinearWhere", {selection, 9}},
      {"QuantizeLinear", {asAtOpset("QuantizeLinear", canonicalOpset), 3, {"axis"}}},
  };
}

}  // namespace kiln
