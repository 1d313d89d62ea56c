// --error_budget: which layers to keep wide.
#pragma once

#include "lib/verify/check.h"

namespace kiln {

/// `ir` is the graph just before its precision changes. Returns layers that meet the budget when they are
/// kept wide, of which none can be left out; or all of them, if even that does not meet it.
Strings chooseWideLayers(const Ir& ir, const CompilerOptions& options, double budget, const Checker& checker,
                         const Report& report);

}  // namespace kiln
