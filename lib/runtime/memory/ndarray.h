// Arrays on the device, and the values that functions are called with.
#pragma once

#include "kiln/support/array.h"
#include "kiln/support/error.h"
#include "lib/runtime/device.h"

namespace kiln::runtime {

/// An ndarray, a field, or data on the host.
struct Value {
  ElementType type = ElementType::Float32;
  std::vector<int64_t> shape{};
  std::string data{};                   ///< if it is on the host
  Place place{};                        ///< if it is on the device
  const Device* device = nullptr;       ///< likewise
  std::shared_ptr<const void> owner{};  ///< keeps the place and the device alive
  std::string name{};                   ///< of a field
  std::string refusal{};                ///< why the place may not be used, if so

  bool isOnDevice() const { return device != nullptr; }
  /// Throws UsageError if there is a refusal.
  const Place& usablePlace() const;
  /// Throws Error unless this can be the argument at `position`, as far as that is known without the sizes.
  void checkAs(const Signature& signature, size_t position) const;
};

/// The shape as the C API describes it, with -1 for each dynamic dimension.
std::vector<int64_t> declaredShape(const Shape& shape);
/// Copies a caller's shape. Throws Error if it is null or has a dimension out of range.
std::vector<int64_t> shapeFrom(size_t rank, const int64_t* dimensions);
/// Throws Error unless the caller's data has `expected` bytes. `subject` is called only to start the message.
void checkData(const std::function<std::string()>& subject, const void* data, size_t bytes, int64_t expected);

template <typename Item>
const Item& itemAt(const std::vector<Item>& items, size_t index) {
  if (index >= items.size())
    throw UsageError("the index ", index, " is out of range; there are ", items.size());
  return items[index];
}

/// `Signature::arrange` for the C API's tensors and arguments, whose names may be null.
template <typename Argument>
std::vector<std::optional<size_t>> arrangeByName(const Signature& signature,
                                                 std::span<const Argument> arguments) {
  std::vector<std::optional<std::string>> names(arguments.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (arguments[i].name) names[i] = arguments[i].name;
  }
  return signature.arrange(names);
}

/// An ndarray that owns `buffer`, and starts `offset` bytes into it.
Value ndarrayIn(std::unique_ptr<DeviceBuffer> buffer, int64_t offset,
                const std::shared_ptr<const Device>& device, ElementType type, std::vector<int64_t> shape);

}  // namespace kiln::runtime
