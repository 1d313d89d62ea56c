// The functions of <kiln/runtime_vulkan.h>.
#include <utility>

#include "backends/vulkan/device/device_buffer.h"
#include "kiln/support/error.h"
#include "lib/runtime/api/handles.h"

using namespace kiln;
using namespace kiln::runtime;
using namespace kiln::runtime::vulkan;

namespace {

const VulkanDevice& asVulkan(const Device& device) {
  if (const auto* vulkan = dynamic_cast<const VulkanDevice*>(&device)) return *vulkan;
  throw UsageError(device.info().name, " has no Vulkan objects to share; open a Vulkan device");
}

const VulkanDevice& deviceOf(const kiln_device* device) { return asVulkan(*device->device); }

Value importNdarray(const kiln_device& device, ElementType type, std::vector<int64_t> shape,
                    const kiln_vulkan_buffer& buffer) {
  constexpr uint64_t largest = uint64_t{1} << 48U;
  asVulkan(*device.device);
  if (buffer.buffer == VK_NULL_HANDLE) throw UsageError("the buffer is VK_NULL_HANDLE");
  if (buffer.offset > largest || buffer.bytes > largest)
    throw UsageError("the buffer's offset and size must be numbers of bytes, and not VK_WHOLE_SIZE");
  const int64_t needed = Place{nullptr, 0, countBytes(type, shape)}.boundBytes();
  if (std::cmp_less(buffer.bytes, needed))
    throw InputError(type, shape, " needs ", needed, " bytes of the buffer, but has ", buffer.bytes);
  return ndarrayIn(std::make_unique<VulkanBuffer>(buffer), static_cast<int64_t>(buffer.offset), device.device,
                   type, std::move(shape));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C API's names
kiln_status kiln_device_adopt(const kiln_vulkan_device* handles, const VkDeviceCreateInfo* created_with,
                              kiln_device** device) {
  return guarded({handles, device}, [&] {
    *device = new kiln_device{std::make_shared<const VulkanDevice>(adoptedAdapter(*handles, created_with),
                                                                   handles->device, handles->queue)};
  });
}

kiln_status kiln_device_export(const kiln_device* device, kiln_vulkan_device* handles) {
  return guarded({device, handles}, [&] {
    const VulkanDevice& own = deviceOf(device);
    *handles = {
        own.api().vkGetInstanceProcAddr, own.api().instance, own.adapter().handle, own.handle(), own.queue(),
        own.adapter().queueFamily};
  });
}

kiln_status kiln_device_lock_queue(const kiln_device* device) {
  return guarded({device}, [&] { deviceOf(device).queueMutex().lock(); });
}

kiln_status kiln_device_unlock_queue(const kiln_device* device) {
  return guarded({device}, [&] { deviceOf(device).queueMutex().unlock(); });
}

kiln_status kiln_ndarray_import(kiln_device* device, const kiln_vulkan_buffer* buffer, int32_t type,
                                size_t rank, const int64_t* shape, kiln_ndarray** ndarray) {
  return guarded({device, buffer, ndarray}, [&] {
    *ndarray =
        new kiln_ndarray{importNdarray(*device, elementTypeOfCode(type), shapeFrom(rank, shape), *buffer)};
  });
}

kiln_status kiln_ndarray_export(const kiln_ndarray* ndarray, kiln_vulkan_buffer* buffer) {
  return guarded({ndarray, buffer}, [&] {
    asVulkan(*ndarray->value.device);
    const Place& place = ndarray->value.usablePlace();
    *buffer = {bufferOf(place).handle, static_cast<VkDeviceSize>(place.offset),
               static_cast<VkDeviceSize>(place.boundBytes()), bufferOf(place).usage};
  });
}

kiln_status kiln_stream_record(kiln_stream* stream, VkCommandBuffer commands) {
  return guarded({stream, commands}, [&] { stream->stream.submit(commands); });
}
// NOLINTEND(readability-identifier-naming)
