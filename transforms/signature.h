#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Returns text that is equal for two operators exactly when they compute the same function of their inputs.
std::string signatureOf(const Op& op);

}  // namespace kiln
