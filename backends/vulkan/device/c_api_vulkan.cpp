// Sharing Vulkan objects with the application.
#include "lib/runtime/api/handles.h"

using namespace kiln;
using namespace kiln::runtime;

// NOLINTBEGIN(readability-identifier-naming): the C API's names
kiln_status kiln_device_adopt(const kiln_vulkan_device* handles, const VkDeviceCreateInfo* created_with,
                              kiln_device** device) {
  return guarded({handles, device}, [&] {
    *device = new kiln_device{std::make_shared<const Device>(adoptedAdapter(*handles, created_with),
                                                             handles->device, handles->queue)};
  });
}

kiln_status kiln_device_export(const kiln_device* device, kiln_vulkan_device* handles) {
  return guarded({device, handles}, [&] {
    const Device& own = *device->device;
    *handles = {
        own.api().vkGetInstanceProcAddr, own.api().instance, own.adapter().handle, own.handle(), own.queue(),
        own.adapter().queueFamily};
  });
}

kiln_status kiln_device_lock_queue(const kiln_device* device) {
  return guarded({device}, [&] { device->device->queueMutex().lock(); });
}

kiln_status kiln_device_unlock_queue(const kiln_device* device) {
  return guarded({device}, [&] { device->device->queueMutex().unlock(); });
}

kiln_status kiln_ndarray_import(kiln_device* device, const kiln_vulkan_buffer* buffer, int32_t type,
                                size_t rank, const int64_t* shape, kiln_ndarray** ndarray) {
  return guarded({device, buffer, ndarray}, [&] {
    *ndarray = new kiln_ndarray{
        importNdarray(device->device, elementTypeOfCode(type), shapeFrom(rank, shape), *buffer)};
  });
}

kiln_status kiln_ndarray_export(const kiln_ndarray* ndarray, kiln_vulkan_buffer* buffer) {
  return guarded({ndarray, buffer}, [&] {
    const Place& place = ndarray->value.usablePlace();
    *buffer = {place.buffer->handle, static_cast<VkDeviceSize>(place.offset),
               static_cast<VkDeviceSize>(place.boundBytes()), place.buffer->usage};
  });
}

kiln_status kiln_stream_record(kiln_stream* stream, VkCommandBuffer commands) {
  return guarded({stream, commands}, [&] { stream->stream.submit(commands); });
}
// NOLINTEND(readability-identifier-naming)
