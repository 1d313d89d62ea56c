#include "lib/runtime/memory/ndarray.h"

#include <algorithm>
#include <utility>

namespace kiln::runtime {

const Place& Value::usablePlace() const {
  if (!refusal.empty()) throw UsageError("the field ", quote(name), " cannot be reached: ", refusal);
  return place;
}

void Value::checkAs(const Signature& signature, size_t position) const {
  usablePlace();
  signature.checkArgument(position,
                          {name, type, toShape(shape), isOnDevice() ? Passing::Ndarray : Passing::Value});
}

std::vector<int64_t> declaredShape(const Shape& shape) {
  std::vector<int64_t> dimensions;
  for (const Expr& size : shape) dimensions.push_back(size.isConstant() ? size.constant() : -1);
  return dimensions;
}

std::vector<int64_t> shapeFrom(size_t rank, const int64_t* dimensions) {
  constexpr size_t highestRank = 1024;
  if (rank > highestRank) throw UsageError("the rank ", rank, " is over ", highestRank);
  if (rank > 0 && !dimensions) throw UsageError("a shape of rank ", rank, " is NULL");
  std::vector<int64_t> shape(dimensions, dimensions + rank);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0 || size > Expr::largestSize; }))
    throw InputError("the shape ", shape, " has a dimension that is not from 0 to ", Expr::largestSize);
  return shape;
}

void checkData(const std::function<std::string()>& subject, const void* data, size_t bytes,
               int64_t expected) {
  if (bytes > 0 && !data) throw UsageError(subject(), " has NULL for its data");
  if (std::cmp_not_equal(bytes, expected))
    throw InputError(subject(), " has ", bytes, " bytes, but its shape calls for ", expected);
}

Value ndarrayIn(std::unique_ptr<DeviceBuffer> buffer, int64_t offset,
                const std::shared_ptr<const Device>& device, ElementType type, std::vector<int64_t> shape) {
  struct Allocation {
    std::shared_ptr<const Device> device;
    std::unique_ptr<DeviceBuffer> buffer;
  };
  const auto owner = std::make_shared<const Allocation>(Allocation{device, std::move(buffer)});
  const Place place{owner->buffer.get(), offset, countBytes(type, shape)};
  return {.type = type, .shape = std::move(shape), .place = place, .device = device.get(), .owner = owner};
}

}  // namespace kiln::runtime
