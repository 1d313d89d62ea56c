#pragma once

#include "kiln/expr/expr.h"

namespace kiln {

/// Whether the dimension could be the channels of a grey, an RGB or an RGBA picture.
inline bool countsChannels(const Expr& dimension) {
  return dimension == 1 || dimension == 3 || dimension == 4;
}

}  // namespace kiln
