// Imitates the rounding that may differ from one right device to another.
#pragma once

#include "kiln/kernel/value.h"
#include "lib/host/run_model.h"

namespace kiln::host {

/// Moves each element of what `body` computed a little. A result that every device must agree on, such as the
/// sum of two float32 numbers, is returned as it is.
Array jittered(const Array& result, const Value& body, Run& run);

}  // namespace kiln::host
