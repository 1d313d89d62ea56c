// What the clients of the runtime's API in this folder share.
#pragma once

#include "kiln/runtime.hpp"
#include "kiln/support/array.h"
#include "kiln/support/error.h"

namespace kiln {

/// Turns a failure of the runtime into an Error.
inline void throwIfFailed(kiln_status status) {
  if (status != KILN_OK) throw Error(static_cast<ErrorKind>(status), kiln_last_error());
}

/// Calls a function whose last parameter receives a handle, and returns the `Owner` of that.
template <typename Owner, typename Create, typename... Arguments>
Owner createHandle(Create create, Arguments... arguments) {
  decltype(std::declval<Owner>().get()) handle = nullptr;
  throwIfFailed(create(arguments..., &handle));
  return Owner(handle);
}

/// The tensor points into the name and the array.
inline kiln_tensor asTensor(const std::string& name, const Array& array) {
  return {name.c_str(),         static_cast<int32_t>(array.type()),
          array.shape().size(), array.shape().data(),
          array.bytes().data(), array.bytes().size()};
}

inline Array copyOf(const kiln_tensor& tensor) {
  return {elementTypeOfCode(tensor.type),
          {tensor.shape, tensor.shape + tensor.rank},
          Buffer(std::string(static_cast<const char*>(tensor.data), tensor.bytes))};
}

}  // namespace kiln
