#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Text that is equal for two operators exactly when they do the same to the same inputs.
std::string signatureOf(const Op& op);

}  // namespace kiln
