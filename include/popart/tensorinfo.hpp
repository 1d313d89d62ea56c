#pragma once

#include <popart/names.hpp>

namespace popart {

enum class DataType : uint8_t {
  UINT8,
  INT8,
  UINT16,
  INT16,
  INT32,
  INT64,
  UINT32,
  UINT64,
  BOOL,
  FLOAT,
  FLOAT16,
  BFLOAT16,
  DOUBLE,
  UNDEFINED
};

/// A dynamic dimension is -1.
class TensorInfo {
 public:
  TensorInfo() = default;
  TensorInfo(DataType type, Shape shape) : type_(type), shape_(std::move(shape)) {}

  DataType dataType() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const { return shape_.at(axis); }
  /// -1 if a dimension is dynamic.
  int64_t nelms() const;
  int64_t nbytes() const;

 private:
  DataType type_ = DataType::UNDEFINED;
  Shape shape_;
};

}  // namespace popart
