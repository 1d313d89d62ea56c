// Models and bundles as JSON, for `kiln inspect` and reports.
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/onnx/import.h"
#include "lib/report/json.h"
#include "tools/kiln/commands/commands.h"

namespace kiln::tool {

Json describeModel(const ModelOutline& model);
/// `sizes` are the words of --size. For people, a function's signature is one line.
Json describeBundle(const Bundle& bundle, const Words& sizes, bool isForJson);

/// Those that the plan's memory depends on, and that are known before it runs.
Strings sizeNamesOf(const Plan& plan);

}  // namespace kiln::tool
