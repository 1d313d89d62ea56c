/* The kiln runtime: runs bundles on a Vulkan or WebGPU device. C99.
 *
 * A device holds modules (loaded bundles) and ndarrays. A module holds functions (models, kernels and graphs)
 * and fields. A context runs one model from host memory to host memory. A stream launches any function on
 * ndarrays, and need not wait for it.
 *
 * Every handle that a call gives out is the caller's to free, in any order and even while it is in use on the
 * device. Freeing NULL does nothing. A context, a stream or a graph that is being built belongs to one thread
 * at a time; everything else may be shared. <kiln/runtime_vulkan.h> shares Vulkan objects with an
 * application, and <kiln/runtime.hpp> is the same API in C++.
 *
 * Vulkan does not survive a fork. In the child of a process that has opened a device, every call that returns
 * a status fails with KILN_ERROR_USAGE, and freeing does nothing. */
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
  KILN_ERROR_INTERNAL = 5,
  KILN_ERROR_CANCELLED = 6 /* only from kiln_context_run */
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
  KILN_INT2 = 26,
  KILN_FLOAT6E2M3 = 27,
  KILN_FLOAT6E3M2 = 28
} kiln_type;

typedef struct kiln_device kiln_device;
typedef struct kiln_module kiln_module;
typedef struct kiln_context kiln_context;
typedef struct kiln_ndarray kiln_ndarray;
typedef struct kiln_function kiln_function;
typedef struct kiln_stream kiln_stream;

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
  const char* features; /* the device features that bundles may need, separated by spaces */
  uint32_t subgroup_size;
  int32_t is_fallback; /* nonzero for lavapipe, the CPU driver that came with this build */
} kiln_device_info;

#ifdef __APPLE__ /* where the library hides everything else */
#pragma GCC visibility push(default)
#endif

/* The error message of the last call that failed on this thread. */
const char* kiln_last_error(void);

/* ---- Devices */

/* Vulkan's devices are numbered from the best to the worst, so 0 is the one to use. WebGPU's device always
 * has the index below. It is counted only if the variable KILN_WEBGPU_BACKEND is set, and is then also device
 * 0. */
#define KILN_WEBGPU_DEVICE 65536
kiln_status kiln_device_count(size_t* count);
kiln_status kiln_device_describe(size_t index, kiln_device_info* info);
/* The targets that suit the device, the fastest first and separated by spaces. */
kiln_status kiln_device_targets(size_t index, const char** targets);
/* The first device with the right API, Vulkan or WebGPU, for the target or for any variant of the bundle. */
kiln_status kiln_device_for_target(const char* target, size_t* index);
kiln_status kiln_device_for_bundle(const char* path, size_t* index);
kiln_status kiln_device_for_bundle_memory(const void* data, size_t bytes, size_t* index);
kiln_status kiln_device_open(size_t index, kiln_device** device);
void kiln_device_free(kiln_device* device);

/* The driver's compiled kernels, kept between runs of the application. Load before loading modules, and save
 * afterwards. A file that is missing, damaged or from another driver is ignored; `was_used` may be NULL. */
kiln_status kiln_device_load_cache(kiln_device* device, const char* path, int32_t* was_used);
kiln_status kiln_device_save_cache(kiln_device* device, const char* path);

/* ---- Modules */

/* Verifies a bundle, and puts its kernels and weights on the device. Of a bundle for several targets, it
 * loads the fastest that the device can run. The source is not needed afterwards. */
kiln_status kiln_module_load(kiln_device* device, const char* path, kiln_module** module);
kiln_status kiln_module_load_memory(kiln_device* device, const void* data, size_t bytes,
                                    kiln_module** module);
void kiln_module_free(kiln_module* module);

/* What a bundle holds beside its functions. */
typedef enum kiln_section {
  KILN_METADATA = 0,  /* the model's metadata_props */
  KILN_BLOBS = 1,     /* the files and text of the option opaque_blobs */
  KILN_PROPERTIES = 2 /* the loaded "target", and the model's "producer_name", "domain", "version",
                         "description" and "graph_description" */
} kiln_section;

/* The pointers last as long as the module's handle. A zero byte follows `data`, so text is a C string. */
typedef struct kiln_entry {
  const char* name;
  const char* data;
  size_t bytes;
} kiln_entry;

/* `section` is a kiln_section. Its entries are sorted by name. */
size_t kiln_module_entry_count(const kiln_module* module, int32_t section);
kiln_status kiln_module_entry(const kiln_module* module, int32_t section, size_t index, kiln_entry* entry);
kiln_status kiln_module_find_entry(const kiln_module* module, int32_t section, const char* name,
                                   kiln_entry* entry);

/* ---- Contexts */

/* `model` may be NULL for the bundle's first model. */
kiln_status kiln_context_create(kiln_module* module, const char* model, kiln_context** context);
void kiln_context_free(kiln_context* context);

size_t kiln_context_input_count(const kiln_context* context);
size_t kiln_context_output_count(const kiln_context* context);
/* An input as the model declares it: -1 is a dynamic dimension, and `data` is its default or NULL. */
kiln_status kiln_context_input(const kiln_context* context, size_t index, kiln_tensor* input);

/* Runs the model and waits for it. A tensor whose name is NULL is the input at its own position. Inputs that
 * have a default may be left out. A run with the same shapes as the last allocates nothing on the device. */
kiln_status kiln_context_run(kiln_context* context, const kiln_tensor* inputs, size_t count);

/* Makes the run that is in progress fail with KILN_ERROR_CANCELLED, and does nothing if there is none. Any
 * thread may call it. Work that the device already has is not stopped, so a short run may still succeed. */
void kiln_context_cancel(kiln_context* context);
/* How many runs had to record their commands. The others replayed them. */
uint64_t kiln_context_recording_count(const kiln_context* context);

/* Resets the state that `--state` keeps on the device between runs: a state that grows becomes empty, and any
 * other is filled with zeros. A run that fails after it has started also resets it. */
kiln_status kiln_context_reset_state(kiln_context* context);
/* Copies a state from the device. It has the name of its input, and is valid until the next such call. After
 * a reset, `data` is NULL and dynamic dimensions are -1. */
size_t kiln_context_state_count(const kiln_context* context);
kiln_status kiln_context_read_state(kiln_context* context, size_t index, kiln_tensor* state);
/* Replaces all the states, which are given by name or by position, in the types that they are read in. */
kiln_status kiln_context_write_state(kiln_context* context, const kiln_tensor* states, size_t count);
/* Keeps only the first `length` steps of each state that grows, such as the tokens of a decoder's cache. */
kiln_status kiln_context_truncate_state(kiln_context* context, int64_t length);

/* An output of the last run, valid until the next. Before a run has succeeded, `data` is NULL and dynamic
 * dimensions are -1. */
kiln_status kiln_context_output(const kiln_context* context, size_t index, kiln_tensor* output);

/* The device memory that the module's weights and this context hold. */
uint64_t kiln_context_device_bytes(const kiln_context* context);

/* Repeats the last run one step at a time, and gives each step's time. `count` is the number of steps.
 * A state that does not grow is updated as it would be by one more run. */
size_t kiln_context_step_count(const kiln_context* context);
kiln_status kiln_context_profile(kiln_context* context, double* milliseconds, size_t count);

/* ---- Ndarrays and fields */

typedef enum kiln_memory {
  KILN_MEMORY_DEVICE = 0, /* the fastest for kernels */
  KILN_MEMORY_HOST = 1    /* mapped and coherent, so the host can use it in place */
} kiln_memory;

/* A dense row-major array of zeros, in a VkBuffer of its own. `memory` is a kiln_memory. */
kiln_status kiln_ndarray_create(kiln_device* device, int32_t type, size_t rank, const int64_t* shape,
                                int32_t memory, kiln_ndarray** ndarray);
void kiln_ndarray_free(kiln_ndarray* ndarray);

/* `name` is empty unless the ndarray is a field. `data` is NULL. The pointers last as long as the handle. */
kiln_status kiln_ndarray_describe(const kiln_ndarray* ndarray, kiln_tensor* description);
/* For KILN_MEMORY_HOST. Wait for the streams that use the ndarray before touching its data. */
kiln_status kiln_ndarray_map(const kiln_ndarray* ndarray, void** data);

/* These copy the whole ndarray, and wait for the copy. It runs after all work already submitted to the
 * device, and before launches that are only queued. */
kiln_status kiln_ndarray_write(const kiln_ndarray* ndarray, const void* data, size_t bytes);
kiln_status kiln_ndarray_read(const kiln_ndarray* ndarray, void* data, size_t bytes);

/* A field is an ndarray that lies in its module's root buffer. */
size_t kiln_module_field_count(const kiln_module* module);
kiln_status kiln_module_field(const kiln_module* module, size_t index, kiln_ndarray** field);
kiln_status kiln_module_find_field(const kiln_module* module, const char* name, kiln_ndarray** field);

/* ---- Functions */

typedef enum kiln_kind { KILN_MODEL = 0, KILN_KERNEL = 1, KILN_GRAPH = 2 } kiln_kind;
typedef enum kiln_passing { KILN_PASS_NDARRAY = 0, KILN_PASS_VALUE = 1, KILN_PASS_EITHER = 2 } kiln_passing;

typedef struct kiln_parameter {
  const char* name;
  int32_t type; /* a kiln_type */
  size_t rank;
  const int64_t* shape; /* -1 is a dynamic dimension */
  int32_t passing;      /* a kiln_passing */
  int32_t is_optional;
} kiln_parameter;

typedef struct kiln_signature {
  const char* name;
  int32_t kind; /* a kiln_kind */
  size_t parameter_count;
  const kiln_parameter* parameters;
  size_t result_count; /* a model's outputs, or what a kernel or a graph returns */
  const kiln_parameter* results;
} kiln_signature;

size_t kiln_module_function_count(const kiln_module* module);
kiln_status kiln_module_function(const kiln_module* module, size_t index, kiln_function** function);
/* An instance of a template is "name<A=1,B=x>", with its arguments in any order. */
kiln_status kiln_module_find_function(const kiln_module* module, const char* name, kiln_function** function);
void kiln_function_free(kiln_function* function);
/* The pointers are valid until the handle is freed or, for a graph, until kiln_graph_add changes it. */
kiln_status kiln_function_signature(const kiln_function* function, kiln_signature* signature);
/* The name of a dynamic dimension, such as "batch", or NULL if it has none. Results follow the parameters. */
const char* kiln_function_dimension_name(const kiln_function* function, size_t position, size_t axis);

/* Set unused members to zero. An ndarray that is passed for a result receives that result. */
typedef struct kiln_argument {
  const char* name;            /* NULL for the parameter at this position; results follow the parameters */
  const kiln_ndarray* ndarray; /* or else a value, which is copied before the call returns: */
  int32_t type;
  const void* data;
  size_t bytes;
  size_t rank; /* with `shape`; may be left at 0 where the parameter's shape is fixed */
  const int64_t* shape;
  const char* graph_parameter; /* or else, in kiln_graph_add, the graph's own parameter of this name */
} kiln_argument;

/* Records a graph from calls, to functions of any of the device's modules. The graph gains a parameter at the
 * first mention of its name. Adding to a graph does not change what has already launched or called it. */
kiln_status kiln_graph_create(kiln_device* device, const char* name, kiln_function** graph);
kiln_status kiln_graph_add(kiln_function* graph, const kiln_function* callee, const kiln_argument* arguments,
                           size_t count, uint32_t repeat);

/* ---- Streams */

/* Freeing a stream waits for what it has submitted. */
kiln_status kiln_stream_create(kiln_device* device, kiln_stream** stream);
void kiln_stream_free(kiln_stream* stream);

/* Checks the arguments, and queues the call. Nothing runs until the stream is submitted. */
kiln_status kiln_stream_launch(kiln_stream* stream, const kiln_function* function,
                               const kiln_argument* arguments, size_t count);
/* Starts the queued launches, in order and as one submission, once the stream's previous submission has
 * finished. If they call the same functions on the same ndarrays as that one did, its commands are replayed
 * with the new values. A failure empties the queue. With nothing queued, it does nothing. */
kiln_status kiln_stream_submit(kiln_stream* stream);
kiln_status kiln_stream_is_done(kiln_stream* stream, int32_t* is_done);
/* Submits what is queued, and waits for it. */
kiln_status kiln_stream_wait(kiln_stream* stream);

/* Waits like kiln_stream_wait, and gives a result of the last submission, whose launches are numbered from 0.
 * The result is valid until the next submission. If it was written to an ndarray, `data` is NULL. */
kiln_status kiln_stream_result(kiln_stream* stream, size_t launch, size_t index, kiln_tensor* result);
/* A stream keeps the state of each model that it has run. This does for them what kiln_context_reset_state
 * does, from the next submission on. */
kiln_status kiln_stream_reset_state(kiln_stream* stream);
/* How many submissions had to be recorded, and were not replayed. */
uint64_t kiln_stream_recording_count(const kiln_stream* stream);

#ifdef __APPLE__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
