#include "lib/onnx/microsoft/packed_codes.h"

#include "kiln/ir/inference.h"

namespace kiln {
namespace {

using enum ElementType;

ElementType codeType(int64_t bits) { return bits == 8 ? Uint8 : Uint4; }

Buffer unpack(const Array& packed, int64_t rows, int64_t count, int64_t bits, bool transposes) {
  const int64_t rowBytes = std::ssize(packed.bytes().view()) / rows;
  if (packed.type() != Uint8 || rowBytes * rows != packed.size() || rowBytes * 8 / bits < count)
    throw InputError(packed.type(), packed.shape(), " is not ", rows, " rows of ", count, " codes of ", bits,
                     " bits");
  std::string codes(rows * count, '\0');
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const auto byte = static_cast<uint8_t>(packed.bytes().data()[row * rowBytes + i * bits / 8]);
      codes[transposes ? i * rows + row : row * count + i] =
          static_cast<char>(byte >> (i * bits % 8) & ((1 << bits) - 1));
    }
  }
  return Buffer(std::move(codes));
}

}  // namespace

const Array& constantInput(const NodeExpansion& b, size_t index) {
  Tensor* tensor = b.input(index);
  if (!tensor->facts().value) throw UnknownOperand(tensor);
  return *tensor->facts().value;
}

void expectCodeBits(int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8)
    throw InputError("it has ", bits, " bits, and kiln takes 2, 4 or 8");
}

Array unpackRows(const Array& packed, int64_t rows, const Integers& shape, int64_t bits) {
  return {codeType(bits), shape, unpack(packed, rows, countElements(shape) / rows, bits, false)};
}

Array unpackTransposed(const Array& packed, int64_t rows, int64_t count, int64_t bits) {
  return {codeType(bits), {count, rows}, unpack(packed, rows, count, bits, true)};
}

Array middleCodes(const Integers& shape, int64_t bits) {
  return {codeType(bits), shape,
          Buffer(std::string(countElements(shape), static_cast<char>(1 << (bits - 1))))};
}

}  // namespace kiln
