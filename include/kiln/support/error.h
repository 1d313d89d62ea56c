// The kinds of failure. Each has its own exit code, and the same number in the C API.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "kiln/support/text.h"

namespace kiln {

enum class ErrorKind : uint8_t { Usage = 2, Input = 3, Resource = 4, Internal = 5, Cancelled = 6 };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

  /// A copy of this error with `context` put in front of its message.
  Error within(const std::string& context) const { return {kind_, context + ": " + what()}; }

 private:
  ErrorKind kind_;
};

template <ErrorKind Kind>
class ErrorOf : public Error {
 public:
  template <typename... Parts>
  explicit ErrorOf(const Parts&... parts) : Error(Kind, concat(parts...)) {}
};

/// A wrong command line, option or call.
using UsageError = ErrorOf<ErrorKind::Usage>;
/// An invalid or unsupported file.
using InputError = ErrorOf<ErrorKind::Input>;
/// The device, the disk or memory failed.
using ResourceError = ErrorOf<ErrorKind::Resource>;
/// A broken invariant, in kiln or in a plugin.
using InternalError = ErrorOf<ErrorKind::Internal>;

}  // namespace kiln
