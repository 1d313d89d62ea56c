#pragma once

#include "kiln/support/error.h"

namespace kiln {

/// Returns the result of `action`. If that throws an Error, `context` is put in front of its message.
template <typename Action>
auto withContext(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(context);
  }
}

}  // namespace kiln
