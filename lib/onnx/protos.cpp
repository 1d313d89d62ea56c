#include "lib/onnx/protos.h"

#include "lib/onnx/external_data.h"

namespace kiln {
namespace {

/// Every typed field holds the element's bits in its low bytes.
template <typename Field>
Buffer narrowField(const Field& field, size_t width) {
  if (width > sizeof(field[0])) return {};
  std::string bytes;
  bytes.reserve(field.size() * width);
  for (const auto value : field) bytes.append(reinterpret_cast<const char*>(&value), width);
  return Buffer(std::move(bytes));
}

Buffer takeBytes(onnx::TensorProto& tensor, const std::string& folder, const Buffer* rawData,
                 ElementType type, size_t size) {
  const size_t width = byteSize(type);
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return mapExternalData(tensor, folder, size);
  if (rawData) return *rawData;
  if (tensor.has_raw_data()) return Buffer(std::move(*tensor.mutable_raw_data()));
  switch (type) {
    case ElementType::Float32: return narrowField(tensor.float_data(), width);
    case ElementType::Float64: return narrowField(tensor.double_data(), width);
    case ElementType::Int64: return narrowField(tensor.int64_data(), width);
    case ElementType::Uint32:
    case ElementType::Uint64: return narrowField(tensor.uint64_data(), width);
    default: return narrowField(tensor.int32_data(), width);
  }
}

size_t packedSize(ElementType type, int64_t count) {
  return bitSize(type) < 8 ? (count * bitSize(type) + 7) / 8 : count * byteSize(type);
}

}  // namespace

Array takeTensor(onnx::TensorProto& tensor, const std::string& folder, const Buffer* rawData) {
  const ElementType type = elementTypeOfCode(tensor.data_type());
  const Integers shape(tensor.dims().begin(), tensor.dims().end());
  const int64_t count = countElements(shape);
  const size_t size = packedSize(type, count);
  const Buffer stored = takeBytes(tensor, folder, rawData, type, size);
  const int bits = bitSize(type);
  if (bits >= 8) return {type, shape, stored};
  // A typed field packs elements of 2 and 4 bits as raw data does, but gives one of 6 bits a whole entry.
  const int stride = bits == 6 && tensor.int32_data_size() > 0 ? 8 : bits;
  if (stored.size() != (stride == bits ? size : static_cast<size_t>(count)))
    throw InputError(type, shape, " takes ", size, " bytes, but the data has ", stored.size());
  std::string bytes(count, '\0');
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * stride;
    const auto byteWith = [&](int64_t bit) { return static_cast<uint8_t>(stored.data()[bit / 8]); };
    const int code = ((byteWith(first) | byteWith(first + bits - 1) << 8) >> (first % 8)) % (1 << bits);
    storeScalar(isReal(type) ? ElementType::Uint8 : type, bytes.data(), i, Scalar::ofInteger(code));
  }
  return {type, shape, Buffer(std::move(bytes))};
}

Array readSparseTensor(onnx::SparseTensorProto tensor, const std::string& folder) {
  const Array values = takeTensor(*tensor.mutable_values(), folder);
  const Integers shape(tensor.dims().begin(), tensor.dims().end());
  const int64_t count = countElements(shape);
  if (count > INT32_MAX)
    throw InputError("it has the shape ", shape, ", but a tensor must have under 2^31 elements");
  const size_t width = byteSize(values.type());
  std::string bytes(count * width, '\0');
  if (values.size() == 0) return {values.type(), shape, Buffer(std::move(bytes))};

  // An index is either an offset, or a row of coordinates.
  const Array indices = takeTensor(*tensor.mutable_indices(), folder);
  const Integers limits = indices.shape().size() == 2 ? shape : Integers{count};
  if (isReal(indices.type()) || indices.size() != values.size() * std::ssize(limits))
    throw InputError("it has ", values.size(), " values, but indices of ", indices.type(), indices.shape());
  int64_t next = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t offset = 0;
    for (const int64_t limit : limits) {
      const int64_t index = indices.at(next++).integer();
      if (index < 0 || index >= limit) throw InputError("its index ", index, " is outside the shape ", shape);
      offset = offset * limit + index;
    }
    bytes.replace(offset * width, width, values.bytes().view().substr(i * width, width));
  }
  return {values.type(), shape, Buffer(std::move(bytes))};
}

void describeTensor(const Array& array, const std::string& name, onnx::TensorProto& tensor) {
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int32_t>(array.type()));
  for (const int64_t extent : array.shape()) tensor.add_dims(extent);
}

void writeTensor(const Array& array, const std::string& name, onnx::TensorProto& tensor) {
  describeTensor(array, name, tensor);
  tensor.mutable_raw_data()->assign(array.packedBytes().view());
}

Attribute readAttribute(const onnx::AttributeProto& attribute, const std::string& folder) {
  using Kind = onnx::AttributeProto;
  switch (attribute.type()) {
    case Kind::INT: return attribute.i();
    case Kind::FLOAT: return attribute.f();
    case Kind::STRING: return attribute.s();
    case Kind::INTS: return Integers(attribute.ints().begin(), attribute.ints().end());
    case Kind::FLOATS: return Reals(attribute.floats().begin(), attribute.floats().end());
    case Kind::STRINGS: return Strings(attribute.strings().begin(), attribute.strings().end());
    case Kind::TENSOR: {
      onnx::TensorProto copy = attribute.t();
      return takeTensor(copy, folder);
    }
    case Kind::SPARSE_TENSOR: return readSparseTensor(attribute.sparse_tensor(), folder);
    default:
      throw InputError("its attribute ", quote(attribute.name()), " is of a kind that is not supported");
  }
}

void writeAttribute(const std::string& name, const Attribute& value, onnx::AttributeProto& attribute) {
  using Kind = onnx::AttributeProto;
  attribute.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    attribute.set_type(Kind::INT);
    attribute.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    attribute.set_type(Kind::FLOAT);
    attribute.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(Kind::STRING);
    attribute.set_s(*text);
  } else if (const auto* integers = std::get_if<Integers>(&value)) {
    attribute.set_type(Kind::INTS);
    attribute.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<Reals>(&value)) {
    attribute.set_type(Kind::FLOATS);
    attribute.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (const auto* texts = std::get_if<Strings>(&value)) {
    attribute.set_type(Kind::STRINGS);
    for (const std::string& item : *texts) attribute.add_strings(item);
  } else if (std::holds_alternative<Graph*>(value)) {
    attribute.set_type(Kind::GRAPH);
  } else {
    attribute.set_type(Kind::TENSOR);
    writeTensor(std::get<Array>(value), "", *attribute.mutable_t());
  }
}

}  // namespace kiln
