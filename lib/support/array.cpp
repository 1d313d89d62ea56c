#include "kiln/support/array.h"

#include "kiln/support/error.h"

namespace kiln {
namespace {

template <typename Number>
Buffer encode(ElementType type, const std::vector<Number>& values) {
  constexpr bool real = std::is_floating_point_v<Number>;
  std::string bytes(values.size() * byteSize(type), '\0');
  int64_t index = 0;
  for (const Number value : values) {
    const Scalar wide = Scalar::ofInteger(std::bit_cast<int64_t>(value));
    storeScalar(type, bytes.data(), index++,
                castScalar(wide, real ? ElementType::Float64 : ElementType::Int64, type));
  }
  return Buffer(std::move(bytes));
}

}  // namespace

int64_t countElements(const std::vector<int64_t>& shape) {
  constexpr int64_t most = int64_t{1} << 56;  // leaves room to count bytes
  int64_t count = 1;
  for (const int64_t dimension : shape) {
    if (dimension < 0) throw InputError("the shape ", shape, " has a negative dimension");
    if (__builtin_mul_overflow(count, dimension, &count) || count > most) {
      throw InputError("the shape ", shape, " has too many elements");
    }
  }
  return count;
}

Array::Array(ElementType type, std::vector<int64_t> shape, Buffer bytes)
    : type_(type), shape_(std::move(shape)), bytes_(std::move(bytes)) {
  const size_t expected = countBytes(type_, shape_);
  if (bytes_.size() != expected) {
    throw InputError(type_, shape_, " takes ", expected, " bytes, but the data has ", bytes_.size());
  }
}

Array Array::ofReals(ElementType type, std::vector<int64_t> shape, const std::vector<double>& values) {
  return {type, std::move(shape), encode(type, values)};
}

Array Array::ofIntegers(ElementType type, std::vector<int64_t> shape, const std::vector<int64_t>& values) {
  return {type, std::move(shape), encode(type, values)};
}

Array Array::ofList(const std::vector<int64_t>& values) {
  return ofIntegers(ElementType::Int64, {std::ssize(values)}, values);
}

Array Array::converted(ElementType type) const {
  const int64_t count = size();
  std::string bytes(countBytes(type, shape_), '\0');
  for (int64_t i = 0; i < count; ++i)
    storeScalar(type, bytes.data(), i,
                isReal(type) && isReal(type_) ? at(i) : castScalar(at(i), type_, type));
  return {type, shape_, Buffer(std::move(bytes))};
}

Buffer Array::packedBytes() const {
  const int bits = bitSize(type_);
  if (bits >= 8) return bytes_;
  const int64_t count = size();
  std::string bytes((count * bits + 7) / 8, '\0');
  for (int64_t i = 0; i < count; ++i) {
    const int code = static_cast<uint8_t>(bytes_.data()[i]) % (1 << bits);
    const int shifted = code << (i * bits % 8);
    bytes[i * bits / 8] = static_cast<char>(bytes[i * bits / 8] | shifted);
    if (shifted > 0xff) bytes[i * bits / 8 + 1] = static_cast<char>(shifted >> 8);
  }
  return Buffer(std::move(bytes));
}

std::vector<double> Array::reals() const {
  std::vector<double> values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = realAt(i);
  return values;
}

std::vector<int64_t> Array::integers() const {
  std::vector<int64_t> values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = castScalar(at(i), type_, ElementType::Int64).integer();
  }
  return values;
}

}  // namespace kiln
