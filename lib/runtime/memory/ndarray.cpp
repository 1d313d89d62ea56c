#include "lib/runtime/memory/ndarray.h"

#include <algorithm>
#include <utility>

#include "kiln/support/array.h"
#include "kiln/support/error.h"
#include "lib/plan/memory_plan.h"
#include "lib/runtime/memory/transfer.h"

namespace kiln::runtime {
namespace {

Value ndarrayIn(DeviceBuffer buffer, int64_t offset, const std::shared_ptr<const Device>& device,
                ElementType type, std::vector<int64_t> shape) {
  struct Allocation {
    std::shared_ptr<const Device> device;
    DeviceBuffer buffer;
  };
  const auto owner = std::make_shared<const Allocation>(Allocation{device, std::move(buffer)});
  const Place place{&owner->buffer, offset, countBytes(type, shape)};
  return {.type = type, .shape = std::move(shape), .place = place, .device = device.get(), .owner = owner};
}

}  // namespace

const Place& Value::usablePlace() const {
  if (!refusal.empty()) throw UsageError("the field ", quote(name), " cannot be reached: ", refusal);
  return place;
}

Parameter Value::declaration() const {
  return {name, type, toShape(shape), isOnDevice() ? Passing::Ndarray : Passing::Value};
}

std::vector<int64_t> declaredShape(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const Expr& extent : shape) extents.push_back(extent.isConstant() ? extent.constant() : -1);
  return extents;
}

std::vector<int64_t> shapeFrom(size_t rank, const int64_t* extents) {
  constexpr size_t highestRank = 1024;
  if (rank > highestRank) throw UsageError("the rank ", rank, " is over ", highestRank);
  if (rank > 0 && !extents) throw UsageError("a shape of rank ", rank, " is NULL");
  std::vector<int64_t> shape(extents, extents + rank);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0 || extent > Expr::largestSize; }))
    throw InputError("the shape ", shape, " has an extent that is not from 0 to ", Expr::largestSize);
  return shape;
}

void checkData(const std::string& subject, const void* data, size_t bytes, int64_t expected) {
  if (bytes > 0 && !data) throw UsageError(subject, " has NULL for its data");
  if (std::cmp_not_equal(bytes, expected))
    throw InputError(subject, " has ", bytes, " bytes, but its shape calls for ", expected);
}

Value createNdarray(const std::shared_ptr<const Device>& device, ElementType type, std::vector<int64_t> shape,
                    DeviceBuffer::Use use) {
  DeviceBuffer buffer(*device, paddedSize(countBytes(type, shape)), use);
  fillWithZeros(*device, buffer);
  return ndarrayIn(std::move(buffer), 0, device, type, std::move(shape));
}

Value importNdarray(const std::shared_ptr<const Device>& device, ElementType type, std::vector<int64_t> shape,
                    const kiln_vulkan_buffer& buffer) {
  constexpr uint64_t largest = uint64_t{1} << 48U;
  if (buffer.buffer == VK_NULL_HANDLE) throw UsageError("the buffer is VK_NULL_HANDLE");
  if (buffer.offset > largest || buffer.bytes > largest)
    throw UsageError("the buffer's offset and size must be numbers of bytes, and not VK_WHOLE_SIZE");
  const int64_t needed = Place{nullptr, 0, countBytes(type, shape)}.boundBytes();
  if (std::cmp_less(buffer.bytes, needed))
    throw InputError(type, shape, " needs ", needed, " bytes of the buffer, but has ", buffer.bytes);
  DeviceBuffer borrowed;
  borrowed.handle = buffer.buffer;
  borrowed.usage = buffer.usage;
  borrowed.bytes = static_cast<int64_t>(buffer.offset + buffer.bytes);
  return ndarrayIn(std::move(borrowed), static_cast<int64_t>(buffer.offset), device, type, std::move(shape));
}

}  // namespace kiln::runtime
