// What the files of the C API share. No exception leaves them.
#pragma once

#include "lib/runtime/context.h"
#include "lib/runtime/launch/stream.h"
#include "lib/runtime/system/system.h"

// NOLINTBEGIN(readability-identifier-naming): the C API's names
struct kiln_device {
  std::shared_ptr<const kiln::runtime::Device> device;
};
struct kiln_module {
  kiln::runtime::Library library;
};
struct kiln_context {
  kiln::runtime::Context context;
};
struct kiln_ndarray {
  kiln::runtime::Value value;
};
struct kiln_stream {
  kiln::runtime::Stream stream;
};
struct kiln_function {
  explicit kiln_function(kiln::runtime::FunctionPointer pointer);

  kiln::runtime::FunctionPointer function;
  // The signature in the C API's terms, parameters first.
  std::vector<std::vector<int64_t>> shapes;
  std::vector<kiln_parameter> parameters;
  std::map<std::pair<size_t, size_t>, std::string> dimensionNames;  ///< by position and axis
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::runtime {

/// These store the message for `kiln_last_error`. Call the second from a catch block.
kiln_status fail(kiln_status status, const char* message) noexcept;
kiln_status failWithCurrentException() noexcept;

struct Required {
  template <typename Pointee>
  Required(const Pointee* pointer) : isNull(pointer == nullptr) {}  // NOLINT(google-explicit-constructor)
  bool isNull;
};

/// A forked child leaves the handle to its parent, since freeing may wait for the driver.
template <typename Handle>
void release(Handle* handle) {
  if (!isForkedChild()) delete handle;
}

/// Does `action`, unless one of `pointers` is null.
template <typename Action>
kiln_status guarded(std::initializer_list<Required> pointers, const Action& action) noexcept {
  for (const Required& pointer : pointers) {
    if (pointer.isNull) return fail(KILN_ERROR_USAGE, "an argument is NULL");
  }
  if (isForkedChild()) {
    return fail(KILN_ERROR_USAGE,
                "this process was forked after a device was opened, and its driver does not survive a fork; "
                "open devices only after forking, or spawn the process instead");
  }
  try {
    action();
    return KILN_OK;
  } catch (...) {
    return failWithCurrentException();
  }
}

}  // namespace kiln::runtime
