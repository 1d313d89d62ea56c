// Arrays on the device, and the values that functions are called with.
#pragma once

#include "kiln/support/array.h"
#include "lib/runtime/device.h"

namespace kiln::runtime {

/// An ndarray, a field, or data on the host.
struct Value {
  ElementType type = ElementType::Float32;
  std::vector<int64_t> shape{};
  std::string data{};                   ///< if it is on the host
  Place place{};                        ///< if it is on the device
  const Device* device = nullptr;       ///< likewise
  std::shared_ptr<const void> owner{};  ///< keeps the place and the device
  std::string name{};                   ///< of a field
  std::string refusal{};                ///< why the place may not be used, if so

  bool isOnDevice() const { return device != nullptr; }
  /// Throws UsageError if there is a refusal.
  const Place& usablePlace() const;
  /// As an argument for `Signature::checkArgument`.
  Parameter declaration() const;
};

/// With -1 for each extent that is not a constant.
std::vector<int64_t> declaredShape(const Shape& shape);
/// Throws UsageError unless `extents` can be read, and each is a size.
std::vector<int64_t> shapeFrom(size_t rank, const int64_t* extents);
/// Throws Error, starting with `subject`, unless the caller's data has the size that the shape calls for.
void checkData(const std::string& subject, const void* data, size_t bytes, int64_t expected);

/// An ndarray that owns `buffer`, and starts `offset` bytes into it.
Value ndarrayIn(std::unique_ptr<DeviceBuffer> buffer, int64_t offset,
                const std::shared_ptr<const Device>& device, ElementType type, std::vector<int64_t> shape);

}  // namespace kiln::runtime
