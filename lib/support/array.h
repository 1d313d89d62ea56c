#pragma once

#include <cstdint>
#include <vector>

#include "kiln/support/buffer.h"
#include "kiln/support/scalar.h"

namespace kiln {

/// The product of `shape`. Throws InputError if an extent is negative or the product is absurd.
int64_t countElements(const std::vector<int64_t>& shape);
inline int64_t countBytes(ElementType type, const std::vector<int64_t>& shape) {
  return countElements(shape) * byteSize(type);
}

/// A dense row-major tensor on the host. Immutable, and cheap to copy.
class Array {
 public:
  /// Throws InputError unless `bytes` has exactly the size that the type and shape call for.
  Array(ElementType type, std::vector<int64_t> shape, Buffer bytes);

  /// The values are cast to `type`.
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
  /// By ONNX's Cast.
  Array converted(ElementType type) const;
  /// With several elements of under 8 bits in a byte, from its low bits up, as ONNX stores them.
  Buffer packedBytes() const;

 private:
  ElementType type_;
  std::vector<int64_t> shape_;
  Buffer bytes_;
};

}  // namespace kiln
