#pragma once

#include <cstdint>
#include <vector>

#include "kiln/support/buffer.h"
#include "kiln/support/scalar.h"

namespace kiln {

/// The number of elements in `shape`. Throws InputError if a dimension is negative or the count is too large.
int64_t countElements(const std::vector<int64_t>& shape);
inline int64_t countBytes(ElementType type, const std::vector<int64_t>& shape) {
  return countElements(shape) * byteSize(type);
}

/// A dense row-major tensor on the host. Immutable, and cheap to copy.
class Array {
 public:
  /// Throws InputError unless `bytes` has exactly the size that the type and shape call for.
  Array(ElementType type, std::vector<int64_t> shape, Buffer bytes);

  /// Builds an array from floats or from integers. The values are cast to `type`.
  static Array ofReals(ElementType type, std::vector<int64_t> shape, const std::vector<double>& values);
  static Array ofIntegers(ElementType type, std::vector<int64_t> shape, const std::vector<int64_t>& values);
  /// A rank-1 int64 array, as ONNX takes axes and shapes.
  static Array ofList(const std::vector<int64_t>& values);

  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  const Buffer& bytes() const { return bytes_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / byteSize(type_); }

  Scalar at(int64_t index) const { return loadScalar(type_, bytes_.data(), index); }
  double realAt(int64_t index) const {
    return (isReal(type_) ? at(index) : castScalar(at(index), type_, ElementType::Float64)).real();
  }
  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;
  /// A copy converted to `type` by the rules of ONNX's Cast.
  Array converted(ElementType type) const;
  /// The data as ONNX stores it: elements of under 8 bits share a byte, filling it from the low bits up.
  Buffer packedBytes() const;

 private:
  ElementType type_;
  std::vector<int64_t> shape_;
  Buffer bytes_;
};

}  // namespace kiln
