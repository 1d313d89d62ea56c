/* The kiln runtime: runs bundles on a Vulkan device. C99.
 *
 * A device holds modules (loaded bundles), and a module holds contexts (the memory for one run at a time).
 * They may be freed in any order. Devices and modules may be shared between threads; a context may not. */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same numbers as the exit codes of the kiln executable. */
typedef enum kiln_status {
  KILN_OK = 0,
  KILN_ERROR_USAGE = 2,    /* a wrong argument or name */
  KILN_ERROR_INPUT = 3,    /* a damaged bundle, or a tensor that does not fit the model */
  KILN_ERROR_RESOURCE = 4, /* the device or memory failed, or the device lacks a feature */
  KILN_ERROR_INTERNAL = 5
} kiln_status;

/* The same numbers as ONNX's TensorProto.DataType. A bool takes one byte. */
typedef enum kiln_type {
  KILN_FLOAT32 = 1,
  KILN_UINT8 = 2,
  KILN_INT8 = 3,
  KILN_UINT16 = 4,
  KILN_INT16 = 5,
  KILN_INT32 = 6,
  KILN_INT64 = 7,
  KILN_BOOL = 9,
  KILN_FLOAT16 = 10,
  KILN_FLOAT64 = 11,
  KILN_UINT32 = 12,
  KILN_UINT64 = 13,
  KILN_BFLOAT16 = 16,
  /* Each of these takes one byte, in its low bits. A signed integer has the value of an int8_t. */
  KILN_FLOAT8E4M3FN = 17,
  KILN_FLOAT8E4M3FNUZ = 18,
  KILN_FLOAT8E5M2 = 19,
  KILN_FLOAT8E5M2FNUZ = 20,
  KILN_UINT4 = 21,
  KILN_INT4 = 22,
  KILN_FLOAT4E2M1 = 23,
  KILN_FLOAT8E8M0 = 24,
  KILN_UINT2 = 25,
  KILN_INT2 = 26
} kiln_type;

typedef struct kiln_device kiln_device;
typedef struct kiln_module kiln_module;
typedef struct kiln_context kiln_context;

/* A dense row-major tensor in host memory. */
typedef struct kiln_tensor {
  const char* name;
  int32_t type; /* a kiln_type */
  size_t rank;
  const int64_t* shape;
  const void* data;
  size_t bytes;
} kiln_tensor;

/* The strings last as long as the process. */
typedef struct kiln_device_info {
  const char* name;
  const char* kind; /* "discrete", "integrated", "virtual", "cpu" or "other" */
  const char* driver;
  const char* features; /* those that bundles may need, separated by spaces */
  uint32_t subgroup_size;
  int32_t is_fallback; /* the lavapipe that came with this build */
} kiln_device_info;

/* Why the last call that failed on this thread did so. */
const char* kiln_last_error(void);

/* Devices are numbered from the best to the worst, so 0 is the one to use. */
kiln_status kiln_device_count(size_t* count);
kiln_status kiln_device_describe(size_t index, kiln_device_info* info);
kiln_status kiln_device_open(size_t index, kiln_device** device);
void kiln_device_free(kiln_device* device);

/* Verifies a bundle, and puts its kernels and weights on the device. The source is not needed afterwards. */
kiln_status kiln_module_load(kiln_device* device, const char* path, kiln_module** module);
kiln_status kiln_module_load_memory(kiln_device* device, const void* data, size_t bytes,
                                    kiln_module** module);
void kiln_module_free(kiln_module* module);

/* `model` may be NULL for the bundle's first model. */
kiln_status kiln_context_create(kiln_module* module, const char* model, kiln_context** context);
void kiln_context_free(kiln_context* context);

size_t kiln_context_input_count(const kiln_context* context);
size_t kiln_context_output_count(const kiln_context* context);
/* An input as the model declares it: -1 is a dynamic extent, and `data` is its default or NULL. */
kiln_status kiln_context_input(const kiln_context* context, size_t index, kiln_tensor* input);

/* Runs the model and waits for it. A tensor whose name is NULL is the input at its own position. Inputs that
 * have a default may be left out. A run with the same shapes as the last allocates nothing on the device. */
kiln_status kiln_context_run(kiln_context* context, const kiln_tensor* inputs, size_t count);

/* Empties what `--state` keeps on the device between runs: a state that grows has no elements again, and any
 * other is zeros. A run that fails after it has started does the same. */
kiln_status kiln_context_reset_state(kiln_context* context);
/* An output of the last run, valid until the next. Before a run has succeeded, `data` is NULL and dynamic
 * extents are -1. */
kiln_status kiln_context_output(const kiln_context* context, size_t index, kiln_tensor* output);

/* The device memory that the module's weights and this context hold. */
uint64_t kiln_context_device_bytes(const kiln_context* context);

/* Repeats the last run one step at a time, and gives each step's time. `count` is the number of steps.
 * A state that does not grow moves on by one more run. */
size_t kiln_context_step_count(const kiln_context* context);
kiln_status kiln_context_profile(kiln_context* context, double* milliseconds, size_t count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
