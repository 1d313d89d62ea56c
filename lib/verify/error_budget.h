// Implements --error_budget, which chooses the layers to keep in full precision.
#pragma once

#include "lib/verify/check.h"
#include "transforms/passes.h"

namespace kiln {

/// `ir` is the graph just before its precision changes. Returns layers that meet the budget when they keep
/// full precision, none of which can be left out. If no set of layers meets it, returns them all.
Strings chooseFullPrecisionLayers(const Ir& ir, const PrecisionOptions& precision, const PassSwitches& passes,
                                  double budget, const Checker& checker, const MessageSink& inform);

}  // namespace kiln
