/* Sharing a Vulkan device, buffers and command buffers between kiln and an application. C99. */
#ifndef KILN_RUNTIME_VULKAN_H
#define KILN_RUNTIME_VULKAN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C */
#include <kiln/runtime.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __APPLE__ /* where the library hides everything else */
#pragma GCC visibility push(default)
#endif

typedef struct kiln_vulkan_device {
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance; /* of Vulkan 1.1 or later */
  VkPhysicalDevice physical_device;
  VkDevice device;
  VkQueue queue; /* must support compute */
  uint32_t queue_family;
} kiln_vulkan_device;

/* Uses the application's device, which must outlive every handle that is made from the result. kiln uses only
 * the features that `created_with` enabled. `created_with` may be NULL if none are enabled. */
kiln_status kiln_device_adopt(const kiln_vulkan_device* handles, const VkDeviceCreateInfo* created_with,
                              kiln_device** device);
/* If kiln opened the device, the queue also supports graphics, provided that the device does. */
kiln_status kiln_device_export(const kiln_device* device, kiln_vulkan_device* handles);

/* Hold this lock while using the queue if another thread may be calling kiln. */
kiln_status kiln_device_lock_queue(const kiln_device* device);
kiln_status kiln_device_unlock_queue(const kiln_device* device);

typedef struct kiln_vulkan_buffer {
  VkBuffer buffer;
  VkDeviceSize offset;
  VkDeviceSize bytes; /* from `offset` on: at least the array's size, rounded up to a multiple of 4 */
  VkBufferUsageFlags usage;
} kiln_vulkan_buffer;

/* An ndarray that is a range of the application's buffer, which must outlive the work that uses it. Kernels
 * need the usage STORAGE_BUFFER, and an offset that is a multiple of minStorageBufferOffsetAlignment.
 * Reading, writing and models need TRANSFER_SRC and TRANSFER_DST. */
kiln_status kiln_ndarray_import(kiln_device* device, const kiln_vulkan_buffer* buffer, int32_t type,
                                size_t rank, const int64_t* shape, kiln_ndarray** ndarray);
/* kiln's own ndarrays and fields can also be vertex, index, uniform and indirect buffers. */
kiln_status kiln_ndarray_export(const kiln_ndarray* ndarray, kiln_vulkan_buffer* buffer);

/* Records the queued launches into `commands` instead of submitting them, outside any render pass. Barriers
 * order them after everything before, and before everything after. The bound compute pipeline, descriptor
 * sets and push constants are not restored.
 *
 * The commands use the stream's memory, and may be submitted any number of times until the stream is next
 * recorded, submitted or freed; so use a stream for each frame in flight. Results can be read once the
 * application has waited for the commands. A model that must read a data-dependent dimension back to the host
 * is refused. */
kiln_status kiln_stream_record(kiln_stream* stream, VkCommandBuffer commands);

#ifdef __APPLE__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
