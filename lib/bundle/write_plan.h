// Plans and expressions, as the manifest holds them.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/bundle/bundle.h"

namespace kiln::manifest {

/// Each named size is written once, in the plan's table.
nlohmann::ordered_json encodePlan(const Plan& plan);
/// For an expression outside a plan. A user wrote it out in full, so its named sizes are written out too.
nlohmann::ordered_json encodeExpr(const Expr& expr);

}  // namespace kiln::manifest
