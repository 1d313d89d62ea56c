// What onnxruntime's quantisers write. Weights become a DequantizeLinear of codes that stay as narrow as they
// are.
#include <algorithm>

#include "kiln/ir/op_definition.h"
#include "kiln/onnx/expansion.h"
#include "kiln/onnx/opsets.h"

namespace kiln {
namespace {

using enum ElementType;

const Array& constantInput(const NodeExpansion& b, size_t index) {
  Tensor* tensor = b.input(index);
  if (!tensor->facts().value) throw InputError(howToMakeKnown(tensor));
  return *tensor->facts().value;
}

/// From `rows` rows of packed codes to [count, rows], with the first `count` codes of each.
Array unpackTransposed(const Array& packed, int64_t rows, int64_t count, int64_t bits) {
  const int64_t rowBytes = std::ssize(packed.bytes().view()) / rows;
  if (packed.type() != Uint8 || rowBytes * rows != packed.size() || rowBytes * 8 / bits < count)
    throw InputError(packed.type(), packed.shape(), " is not ", rows, " rows of ", count, " codes of ", bits,
                     " bits");
  std::string codes(rows * count, '\0');
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const auto byte = static_cast<uint8_t>(packed.bytes().data()[row * rowBytes + i * bits / 8]);
      codes[i * rows + row] = static_cast<char>(byte >> (i * bits % 8) & ((1 << bits) - 1));
    }
  }
  return {bits == 8 ? Uint8 : Uint4, {count, rows}, Buffer(std::move(codes))};
}

Tensors productInBits(NodeExpansion& b) {
  const int64_t depth = b.attributes.get<int64_t>("K");
  const int64_t width = b.attributes.get<int64_t>("N");
  const int64_t bits = b.attributes.integer("bits", 4);
  const int64_t blockSize = b.attributes.get<int64_t>("block_size");
  if (bits != 2 && bits != 4 && bits != 8)
    throw InputError("it has ", bits, " bits, and kiln takes 2, 4 or 8");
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
  const bool hasWholeZeros = !b.optional(3) || !isReal(b.input(3)->type());
  const auto wholeZeros = [&] {
    if (b.optional(3)) return unpackTransposed(constantInput(b, 3), width, blocks, bits);
    return Array(codes.type(), {blocks, width},
                 Buffer(std::string(blocks * width, static_cast<char>(1 << (bits - 1)))));
  };
  Tensor* weights = nullptr;
  if (b.optional(4)) {
    // Each row names its block, so the blocks are not runs of rows.
    const auto asFloats = [&](const Array& data) {
      return b.add("DequantizeLinear", {data, b.scalar(scales, 1)});
    };
    const auto byRow = [&](Tensor* table) {
      return b.add("Gather", {table, b.cut(b.input(4, 1), 0, 0, depth)});
    };
    Tensor* zeros = hasWholeZeros ? asFloats(wholeZeros()) : byBlock(b.input(3));
    weights = b.add("Mul", {b.add("Sub", {asFloats(codes), byRow(zeros)}), byRow(scales)});
  } else if (hasWholeZeros) {
    weights = dequantised(scales, wholeZeros());
  } else {
    // DequantizeLinear has only whole zero points, so each block's offset is taken away afterwards.
    Tensor* offsets = b.add("Unsqueeze", {b.add("Mul", {byBlock(b.input(3)), scales}), Integers{1}});
    offsets = b.add("Reshape", {b.add("Expand", {offsets, Integers{1, blockSize, 1}}), Integers{-1, width}});
    weights = b.add("Sub", {dequantised(scales, static_cast<Tensor*>(nullptr)),
                            b.add("Slice", {offsets, Integers{0}, Integers{depth}})});
  }
  return {b.plus(b.add("MatMul", {b.input(0), weights}), b.optional(5))};
}

Tensors gatherInBlocks(NodeExpansion& b) {
  if (bitSize(b.input(0)->type()) != 4)
    throw InputError("its data is ", b.input(0)->type(), ", and kiln takes int4 or uint4");
  if (const int64_t bits = b.attributes.integer("bits", 4); bits != 4 && !isReal(b.input(0)->type()))
    throw InputError("its attribute 'bits' is ", bits, ", but its data is ", b.input(0)->type());
  const Attributes attributes{{"axis", b.attributes.integer("quantize_axis", 1)},
                              {"block_size", b.attributes.integer("block_size", 128)}};
  Tensor* table = b.add("DequantizeLinear", {b.input(0), b.input(2), b.optional(3)}, attributes);
  const int64_t axis = positiveAxis(b.attributes.integer("gather_axis", 0), table->rank());
  // An index that is out of range gives zeros.
  Tensor* indices = b.wide(b.input(1));
  Tensor* count = b.extent(table, axis);
  Tensor* isInside = b.add(
      "And", {b.add("Less", {indices, count}), b.add("GreaterOrEqual", {indices, b.add("Neg", {count})})});
  Tensor* rows = b.add("Gather", {table, b.add("Where", {isInside, indices, 0.0})}, {{"axis", axis}});
  const Integers trailing = axesFrom(axis + std::ssize(indices->shape()), rows->rank());
  return {b.add("Where", {trailing.empty() ? isInside : b.withAxes(isInside, trailing), rows, 0.0})};
}

Tensor* scaledProduct(NodeExpansion& b, const Tensors& operands, Tensor* leftScale, Tensor* rightScale) {
  Tensor* sums = b.add("MatMulInteger", {operands.begin(), operands.end()});
  return b.add("Mul",
               {b.add("Cast", {sums}, toType(leftScale->type())), b.add("Mul", {leftScale, rightScale})});
}

Tensors dynamicProduct(NodeExpansion& b) {
  const Op* left = b.addOp("DynamicQuantizeLinear", {b.input(0)}, {}, 3);
  return {b.plus(scaledProduct(b, {left->output(0), b.input(1), left->output(2), b.optional(3)},
                               left->output(1), b.input(2)),
                 b.optional(4))};
}

Tensors integerProduct(NodeExpansion& b) {
  return {
      b.plus(scaledProduct(b, {b.input(0), b.input(1), b.optional(4), b.optional(5)}, b.input(2), b.input(3)),
             b.optional(6))};
}

/// The input at `index`, whose scale and zero point follow it.
Tensor* dequantisedInput(NodeExpansion& b, size_t index, int64_t axis = 1) {
  return b.add("DequantizeLinear", {b.input(index), b.input(index + 1), b.optional(index + 2)},
               {{"axis", axis}});
}

/// By the scale at `index` and the zero point after it, and else in the type of the first input.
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
    Attributes attributes = b.attributes;
    attributes.erase("channels_last");
    Tensor* x = dequantisedInput(b, 0);
    if (!b.attributes.flag("channels_last") || x->rank() < 3)
      return requantised(b, b.add(type, {x}, attributes), 3);
    Integers toFirst = allAxes(x->rank());
    Integers toLast = toFirst;
    std::rotate(toFirst.begin() + 1, toFirst.end() - 1, toFirst.end());
    std::rotate(toLast.begin() + 1, toLast.begin() + 2, toLast.end());
    return requantised(b, b.permuted(b.add(type, {b.permuted(x, toFirst)}, attributes), toLast), 3);
  };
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

Tensors generalProduct(NodeExpansion& b) {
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

Expander standard(const std::string& type) {
  return [=](NodeExpansion& b) {
    return Tensors{b.add(type, {b.input(0), b.input(1), b.optional(2)}, b.attributes)};
  };
}

}  // namespace

MicrosoftOperators quantisedOperators() {
  return {
      {"DequantizeLinear", {standard("DequantizeLinear"), 3, {"axis"}}},
      {"DynamicQuantizeMatMul", {dynamicProduct, 5}},
      {"GatherBlockQuantized", {gatherInBlocks, 4, {"bits", "block_size", "gather_axis", "quantize_axis"}}},
      {"MatMulIntegerToFloat", {integerProduct, 7}},
      // accuracy_level only permits less precision. A prepacked weight is in a layout of onnxruntime's CUDA
      // kernels.
      {"MatMulNBits",
       {productInBits, 6, {"K", "N", "accuracy_level", "bits", "block_size"}, {{"weight_prepacked", 0}}}},
      {"QGemm", {generalProduct, 9, {"alpha", "transA", "transB"}}},
      {"QLinearAdd", {between("Add", 2), 8}},
      {"QLinearAveragePool",
       {pool("AveragePool"),
        5,
        {"auto_pad", "ceil_mode", "channels_last", "count_include_pad", "kernel_shape", "pads", "strides"}}},
      {"QLinearConcat", {concatenation, SIZE_MAX, {"axis"}}},
      {"QLinearGlobalAveragePool", {pool("GlobalAveragePool"), 5, {"channels_last"}}},
      {"QLinearLeakyRelu", {between("LeakyRelu", 1), 5, {"alpha"}}},
      {"QLinearMul", {between("Mul", 2), 8}},
      {"QLinearSigmoid", {between("Sigmoid", 1), 5}},
      {"QLinearSoftmax", {softmax, 5, {"axis", "opset"}}},
      {"QuantizeLinear", {standard("QuantizeLinear"), 3, {"axis"}}},
  };
}

}  // namespace kiln
