/* The kiln compiler: turns an ONNX model into a bundle and an optimised ONNX export. C99, in libkiln.so.
 * Any number of threads may compile at once. docs/compiler.md has an example. */
#ifndef KILN_COMPILER_H
#define KILN_COMPILER_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C */
#include <kiln/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The status of a failed "check", like exit code 1. The error message has the figures and the culprit. */
#define KILN_ERROR_CHECK ((kiln_status)1)

/* Set either `path`, or `data` and `bytes`. Set unused members to zero. */
typedef struct kiln_source {
  const char* path;
  const void* data;
  size_t bytes;
  const char* data_folder; /* where a model in memory has its external data, if it has any */
} kiln_source;

/* The pointers last until kiln_compilation_free. A later release may add members at the end. */
typedef struct kiln_compilation {
  const void* bundle; /* for kiln_module_load_memory */
  size_t bundle_bytes;
  const void* onnx; /* the export, which is empty with "no_export_model" */
  size_t onnx_bytes;
  const void* onnx_data; /* the external data of an export of over 2 GB, and otherwise NULL */
  size_t onnx_data_bytes;
  const char* onnx_data_name; /* the file name under which the export looks for that data */
  const char* const* warnings;
  size_t warning_count;
  const char* results;           /* the lines that the executable prints for "check" and "error_budget" */
  const char* const* data_files; /* the paths of the external data that the model was read with */
  size_t data_file_count;
} kiln_compilation;

/* `options` is a JSON object with the keys of --config_yaml, or NULL. `model` is NULL if the options have
 * "input_model" or "model_fusion". No file is written unless an option asks for it, and the model is not
 * needed afterwards. After a failure, `*compilation` is NULL. */
kiln_status kiln_compile(const kiln_source* model, const char* options, kiln_compilation** compilation);
/* Freeing NULL does nothing. */
void kiln_compilation_free(kiln_compilation* compilation);

/* Only imports the model, which is quick. Fails with KILN_ERROR_INPUT if kiln does not support all of it. */
kiln_status kiln_check_support(const kiln_source* model, const char* options);

/* The error message of the last call here that failed on this thread. kiln_last_error has the runtime's.
 */
const char* kiln_compile_last_error(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
